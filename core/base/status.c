#include "base/status.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static ingot_status_page private_page;
ingot_status_page *ingot_status = &private_page;

static pid_t owner; /* the process that last tried to make a file */
static char own_path[INGOT_STATUS_PATH_MAX];

/* It depends on no variable, so that a process is found however it was started. */
static bool find_folder(char path[INGOT_STATUS_PATH_MAX])
{
    const char *root = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
    snprintf(path, INGOT_STATUS_PATH_MAX, "%s/ingot-top-%lu", root, (unsigned long)geteuid());
    mkdir(path, 0700);
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IRWXG | S_IRWXO));
}

/* Opening and closing its own file would release a process's fcntl lock on it. */
static bool is_own(const char *name)
{
    return *own_path && owner == getpid() && strcmp(strrchr(own_path, '/') + 1, name) == 0;
}

void ingot_status_visit_others(void (*visit)(int64_t pid, int file, void *context), void *context)
{
    char path[INGOT_STATUS_PATH_MAX];
    DIR *folder = find_folder(path) ? opendir(path) : NULL;
    if (!folder)
        return;
    int at = dirfd(folder);
    for (const struct dirent *entry = readdir(folder); entry && at >= 0; entry = readdir(folder)) {
        if (entry->d_name[0] == '.' || is_own(entry->d_name))
            continue;
        int file = openat(at, entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file < 0)
            continue;
        /* A file is locked before it is written, so an empty one may be brand new. */
        struct stat status;
        struct flock lock = {.l_type = F_WRLCK};
        bool is_known =
            fstat(file, &status) == 0 && status.st_size > 0 && fcntl(file, F_GETLK, &lock) == 0;
        if (is_known && lock.l_type == F_UNLCK)
            unlinkat(at, entry->d_name, 0);
        if (is_known && lock.l_type != F_UNLCK && visit)
            visit(lock.l_pid, file, context);
        else
            close(file);
    }
    closedir(folder);
}

/* Written before it is mapped, so that a full disk is an error here and not a signal later. */
static void *map_page(int file)
{
    static const ingot_status_page blank = {.version = INGOT_STATUS_VERSION};
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(file, F_SETLK, &lock) != 0 || write(file, &blank, sizeof blank) != sizeof blank)
        return MAP_FAILED;
    return mmap(NULL, sizeof blank, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

void ingot_status_publish(void)
{
    if (owner == getpid())
        return;
    owner = getpid();
    *own_path = '\0';
    ingot_status_visit_others(NULL, NULL);
    char path[INGOT_STATUS_PATH_MAX];
    int file = find_folder(path) ? mkostemp(strcat(path, "/XXXXXX"), O_CLOEXEC) : -1;
    if (file < 0)
        return;
    void *page = map_page(file);
    if (page == MAP_FAILED) {
        unlink(path);
        close(file);
        return;
    }
    ingot_status = page;
    strcpy(own_path, path);
}

void ingot_status_detach(void)
{
    if (ingot_status != &private_page)
        munmap(ingot_status, sizeof *ingot_status);
    ingot_status = &private_page;
}

__attribute__((destructor)) static void remove_own_file(void)
{
    if (*own_path && owner == getpid())
        unlink(own_path);
}
