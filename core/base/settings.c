#include "base/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

enum { DEFAULT_CACHE_LIMIT = 256 << 20 };

/* Every setting in docs/settings.md. */
static const char *const names[] = {"INGOT_CACHE_DIR",   "INGOT_CACHE_LIMIT",
                                    "INGOT_DEBUG",       "INGOT_ENGINE",
                                    "INGOT_GPU_TIMEOUT", "INGOT_MEMORY_LIMIT",
                                    "INGOT_RANDOM",      "INGOT_REPORT",
                                    "INGOT_REPORT_JSON", "INGOT_SYNC",
                                    "INGOT_TIER",        "INGOT_TRACE",
                                    "INGOT_VERIFY",      NULL};

static const char *const engines[] = {"cpu", "metal", "opencl", "auto", NULL};
static const char *const tiers[] = {"auto", "interpreter", "compiled", NULL};
static const char *const sources[] = {"cpu", "device", NULL};
static const char *const switches[] = {"0", "1", NULL};
static const char *const topics[] = {"tape", "plan", "source", "time", NULL};
static const char *const checks[] = {"0", "1", "nan", NULL};

const char *ingot_engine_name(ingot_engine_id engine)
{
    return (unsigned)engine < INGOT_ENGINE_COUNT ? engines[engine] : NULL;
}

static const char SPACE[] = " \t\r\n\v\f";

typedef struct {
    char text[INGOT_PATH_MAX + 1]; /* one more than a path may have, so that cutting it shows */
} setting;

static void trim(const char **start, const char **end)
{
    while (*start < *end && strchr(SPACE, **start))
        ++*start;
    while (*start < *end && strchr(SPACE, (*end)[-1]))
        --*end;
}

/* Without the white space and the quotes that a .env file may leave around it. NULL if it is
 * unset or empty. */
static const char *variable(const char *name, setting *room)
{
    const char *start = getenv(name);
    if (!start)
        return NULL;
    const char *end = start + strlen(start);
    trim(&start, &end);
    if (start < end && strchr("\"'", *start) && strchr(start + 1, *start) == end - 1) {
        start++;
        end--;
        trim(&start, &end);
    }
    snprintf(room->text, sizeof room->text, "%.*s", (int)(end - start), start);
    return start < end ? room->text : NULL;
}

char *ingot_next_word(char **rest)
{
    char *word = *rest + strspn(*rest, SPACE);
    char *from = word;
    char *to = word;
    for (char quote = 0; *from && (quote || !strchr(SPACE, *from)); from++) {
        if (*from == quote)
            quote = 0;
        else if (!quote && strchr("\"'", *from))
            quote = *from;
        else
            *to++ = *from;
    }
    bool is_found = from > word;
    *rest = *from ? from + 1 : from;
    *to = '\0';
    return is_found ? word : NULL;
}

static ingot_error *match(const char *name, const char *word, size_t length,
                          const char *const *choices, int *out)
{
    char valid[128] = "";
    for (int i = 0; choices[i]; i++) {
        if (strlen(choices[i]) == length && strncasecmp(word, choices[i], length) == 0) {
            *out = i;
            return NULL;
        }
        size_t used = strlen(valid);
        snprintf(valid + used, sizeof valid - used, "%s%s", i ? ", " : "", choices[i]);
    }
    return ingot_error_new(INGOT_ERROR_VALUE, "%s: unknown value '%.*s'; the choices are %s", name,
                           (int)length, word, valid);
}

static ingot_error *read_choice(const char *name, const char *const *choices, int *out)
{
    const char *value = variable(name, &(setting){""});
    return value ? match(name, value, strlen(value), choices, out) : NULL;
}

static ingot_error *read_topics(unsigned *out)
{
    const char *rest = variable("INGOT_DEBUG", &(setting){""});
    while (rest && *(rest += strspn(rest, ", "))) {
        size_t length = strcspn(rest, ", ");
        int topic = 0;
        ingot_error *err = match("INGOT_DEBUG", rest, length, topics, &topic);
        if (err)
            return err;
        *out |= 1U << topic;
        rest += length;
    }
    return NULL;
}

/* By hand, because strtod follows the host's locale. Returns what follows the number. */
static const char *parse_number(const char *text, double *out)
{
    double value = 0;
    text += strspn(text, " ");
    for (; isdigit((unsigned char)*text); text++)
        value = value * 10 + (*text - '0');
    if (*text == '.') {
        double place = 1;
        for (text++; isdigit((unsigned char)*text); text++) {
            place /= 10;
            value += place * (*text - '0');
        }
    }
    *out = value;
    return text + strspn(text, " ");
}

/* Every unit is a power of 1024. */
static bool parse_size(const char *text, size_t *out)
{
    double value = 0;
    text = parse_number(text, &value);
    static const char units[] = "kmgt";
    const char *unit = *text ? strchr(units, tolower((unsigned char)*text)) : NULL;
    if (unit) {
        value *= (double)(1ULL << (10 * (unit - units + 1)));
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    }
    if (tolower((unsigned char)*text) == 'b')
        text++;
    if (text[strspn(text, " ")] || value < 1 || value > 0x1p60)
        return false;
    *out = (size_t)value;
    return true;
}

static ingot_error *read_size(const char *name, size_t *out)
{
    const char *value = variable(name, &(setting){""});
    if (value && !parse_size(value, out))
        return ingot_error_new(INGOT_ERROR_VALUE, "%s: '%s' is not a size such as 2GB or 512MiB",
                               name, value);
    return NULL;
}

static ingot_error *read_memory_limit(ingot_settings *out)
{
    ingot_error *err = read_size("INGOT_MEMORY_LIMIT", &out->memory_total);
    out->memory_is_chosen = out->memory_total != 0;
    /* The rest is for the program's other data and for the system. */
    if (!out->memory_is_chosen)
        out->memory_total = ingot_machine_memory("") / 5 * 4;
    out->memory_limit = out->memory_total;
    out->memory_fraction = 1;
    return err;
}

ingot_error *ingot_read_cache_limit(size_t *out)
{
    *out = DEFAULT_CACHE_LIMIT;
    return read_size("INGOT_CACHE_LIMIT", out);
}

static ingot_error *read_gpu_timeout(double *out)
{
    const char *value = variable("INGOT_GPU_TIMEOUT", &(setting){""});
    *out = 60;
    if (value && (*parse_number(value, out) || *out <= 0))
        return ingot_error_new(INGOT_ERROR_VALUE,
                               "INGOT_GPU_TIMEOUT: '%s' is not a positive number of seconds",
                               value);
    return NULL;
}

static ingot_error *join(const char *name, const char *head, const char *tail, char *out)
{
    if (snprintf(out, INGOT_PATH_MAX, "%s%s", head, tail) < INGOT_PATH_MAX)
        return NULL;
    *out = '\0';
    return ingot_error_new(INGOT_ERROR_VALUE, "%s is longer than %d bytes", name, INGOT_PATH_MAX);
}

/* Replaces a leading ~ or ~USER, as a shell would have done if the value had not been quoted. */
static ingot_error *expand(const char *name, const char *value, char *out)
{
    if (value[0] != '~')
        return join(name, value, "", out);
    int length = (int)strcspn(value, "/");
    const char *home = length == 1 ? getenv("HOME") : NULL;
    if (!home) {
        setting user;
        snprintf(user.text, sizeof user.text, "%.*s", length - 1, value + 1);
        const struct passwd *account = length == 1 ? getpwuid(getuid()) : getpwnam(user.text);
        home = account ? account->pw_dir : NULL;
    }
    return home ? join(name, home, value + length, out) : join(name, value, "", out);
}

/* The folder that the variable names, followed by `tail`; `out` stays empty if it is unset. */
static ingot_error *read_folder(const char *name, const char *tail, char *out)
{
    const char *value = variable(name, &(setting){""});
    char folder[INGOT_PATH_MAX];
    ingot_error *err = value ? expand(name, value, folder) : NULL;
    if (err || !value)
        return err;
    /* The program may change directory later. */
    char whole[2 * INGOT_PATH_MAX + 2] = "";
    if (folder[0] != '/' && getcwd(whole, INGOT_PATH_MAX))
        whole[strlen(whole)] = '/';
    memcpy(whole + strlen(whole), folder, strlen(folder) + 1);
    return join(name, whole, tail, out);
}

static ingot_error *read_default_cache_dir(char *out)
{
#ifdef __APPLE__
    return read_folder("HOME", "/Library/Caches/ingot", out);
#else
    ingot_error *err = read_folder("XDG_CACHE_HOME", "/ingot", out);
    return err || *out ? err : read_folder("HOME", "/.cache/ingot", out);
#endif
}

static ingot_error *read_cache_dir(char *out)
{
    ingot_error *err = read_folder("INGOT_CACHE_DIR", "", out);
    return err || *out ? err : read_default_cache_dir(out);
}

static ingot_error *read_temporary_cache_dir(char *out)
{
    char tail[32];
    snprintf(tail, sizeof tail, "/ingot-%lu", (unsigned long)geteuid());
    ingot_error *err = read_folder("TMPDIR", tail, out);
    return err || *out ? err : join("TMPDIR", "/tmp", tail, out);
}

ingot_error *ingot_read_cache_roots(char out[INGOT_CACHE_ROOTS][INGOT_PATH_MAX])
{
    *out[0] = *out[1] = *out[2] = '\0';
    ingot_error_free(read_default_cache_dir(out[1]));
    ingot_error_free(read_temporary_cache_dir(out[2]));
    return read_cache_dir(out[0]);
}

static ingot_error *check_name(const char *name, size_t length)
{
    char valid[512] = "";
    for (int i = 0; names[i]; i++) {
        if (strlen(names[i]) == length && ingot_starts_with(name, names[i]))
            return NULL;
        size_t used = strlen(valid);
        snprintf(valid + used, sizeof valid - used, "%s%s", i ? ", " : "", names[i]);
    }
    return ingot_error_new(INGOT_ERROR_VALUE, "unknown setting %.*s; the settings are %s",
                           (int)length, name, valid);
}

/* A mistyped variable would otherwise do nothing. */
static ingot_error *check_names(void)
{
    ingot_error *err = NULL;
    for (char **entry = environ; entry && *entry && !err; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals && equals[1] && ingot_starts_with(*entry, "INGOT_") &&
            !ingot_starts_with(*entry, "INGOT_TEST_"))
            err = check_name(*entry, (size_t)(equals - *entry));
    }
    return err;
}

ingot_error *ingot_settings_read(ingot_settings *out)
{
    *out = (ingot_settings){.engine = INGOT_ENGINE_AUTO};
    int tier = INGOT_TIER_AUTO;
    int sync = 0;
    int source = 0;
    const char *compiler = variable("CC", &(setting){""});
    int for_the_host = 0;
    ingot_error *err = check_names();
    err = err ? err : read_choice("INGOT_REPORT", switches, &for_the_host);
    err = err ? err : read_choice("INGOT_VERIFY", checks, &for_the_host);
    err = err ? err : read_choice("INGOT_ENGINE", engines, &out->engine);
    err = err ? err : read_choice("INGOT_TIER", tiers, &tier);
    err = err ? err : read_choice("INGOT_SYNC", switches, &sync);
    err = err ? err : read_choice("INGOT_RANDOM", sources, &source);
    err = err ? err : read_topics(&out->debug);
    err = err ? err : read_memory_limit(out);
    err = err ? err : ingot_read_cache_limit(&out->cache_limit);
    err = err ? err : read_gpu_timeout(&out->gpu_timeout_s);
    err = err ? err : read_cache_dir(out->cache_dir);
    err = err ? err : expand("CC", compiler ? compiler : "cc", out->compiler);
    out->tier = (ingot_tier)tier;
    out->sync = sync;
    out->records_draws = source;
    return err;
}
