/* source.c: puts a kernel's text together, and fills its argument block. */
#include "backends/gpu/source.h"

#include "backends/gpu/kind.h"
#include "base/alloc.h"
#include "base/error.h"

static const char values[] = {
#include "backends/gpu/prelude/values.h.inc"

#include "backends/gpu/prelude/folds.h.inc"
    0};

static const char functions[] = {
#include "backends/cpu/simd/terms.h.inc"
#include "backends/cpu/simd/threefry.h.inc"
#include "backends/gpu/prelude/functions.h.inc"
    0};

static void print_preludes(const ingot_printer *p, const ingot_dialect *dialect, ingot_text *out)
{
    if (ingot_variant_uses_f64(&p->variant, p->ir))
        ingot_text_add(out, "#define USES_F64\n");
    if (p->variant.uses_simd_folds)
        ingot_text_add(out, "#define SIMD_FOLDS\n");
#ifdef __aarch64__
    ingot_text_add(out, "#define HOST_SATURATES\n");
#endif
    ingot_text_add(out, "#define GROUP %d\n%stypedef %s position;\n%s%s", INGOT_GPU_GROUP,
                   dialect->prelude, p->variant.wide ? "ulong" : "uint", values, functions);
}

/* Wide members come first, so the only padding is at the end. */
static void print_argument_block(const ingot_printer *p, ingot_source *out)
{
    ingot_text_add(&out->text, "typedef struct {\n");
    for (int bytes = 8; bytes >= 4; bytes -= 4) {
        for (int f = 0; f < p->field_count; f++) {
            if (p->fields[f].bytes != bytes)
                continue;
            out->fields[out->field_count++] = p->fields[f];
            out->argument_bytes += (size_t)bytes;
            ingot_text_add(&out->text, "    %s %s;\n", bytes == 8 ? "ulong" : "uint",
                           ingot_name_field(p, p->fields[f]).text);
        }
    }
    if (out->argument_bytes % 8) {
        out->argument_bytes += 4;
        ingot_text_add(&out->text, "    uint padding;\n");
    }
    ingot_text_add(&out->text, "} arguments;\n\n");
}

static void print_signature(const ingot_printer *p, const ingot_dialect *dialect, ingot_text *out)
{
    int count = ingot_variant_binding_count(&p->variant, p->ir);
    uint64_t stored = ingot_variant_results(&p->variant) | (p->ir ? p->ir->stored_bindings : 0);
    ingot_text_add(out, "%s " INGOT_GPU_ENTRY "(", dialect->kernel);
    for (int b = 0; b <= count; b++) {
        if (b < count)
            ingot_text_add(out, "\n    %sGLOBAL uchar *UNALIASED m%d",
                           stored >> b & 1 ? "" : "const ", b);
        else
            ingot_text_add(out, "\n    %s", dialect->arguments);
        if (dialect->numbers_slots)
            ingot_text_add(out, " [[buffer(%d)]]", b);
        ingot_text_add(out, "%s", b < count ? "," : dialect->builtins);
    }
    ingot_text_add(out, ")\n");
}

/* Indents by the braces that end or begin its lines. */
static void print_block(ingot_text *out, const char *lines)
{
    for (int depth = 1; *lines;) {
        int length = (int)strcspn(lines, "\n");
        depth -= lines[0] == '}';
        ingot_text_add(out, "%*s%.*s\n", 4 * depth, "", length, lines);
        depth += lines[length - 1] == '{';
        lines += length + 1;
    }
}

static bool assemble(const ingot_printer *p, const ingot_dialect *dialect, ingot_source *out)
{
    out->fields = ingot_alloc_zeroed((size_t)p->field_count, sizeof *out->fields);
    if (!out->fields || p->body.failed || p->definitions.failed)
        return false;
    if (p->system_program) {
        out->field_count = p->field_count;
        memcpy(out->fields, p->fields, (size_t)p->field_count * sizeof *p->fields);
        out->argument_bytes = (size_t)p->field_count * sizeof(int64_t);
        ingot_text_add(&out->text, "%s", p->system_program);
        return !out->text.failed;
    }
    print_preludes(p, dialect, &out->text);
    if (p->definitions.data)
        ingot_text_add(&out->text, "%s", p->definitions.data);
    out->prelude_length = out->text.length;
    print_argument_block(p, out);
    print_signature(p, dialect, &out->text);
    ingot_text_add(&out->text, "{\n");
    print_block(&out->text, dialect->opening);
    print_block(&out->text, p->body.data);
    ingot_text_add(&out->text, "}\n");
    return !out->text.failed;
}

ingot_error *ingot_source_generate(const ingot_dialect *dialect, const ingot_ir *ir,
                                   const ingot_variant *variant, ingot_source *out)
{
    *out = (ingot_source){0};
    ingot_printer *p = ingot_alloc_zeroed(1, sizeof *p);
    if (!p)
        return ingot_error_no_memory();
    p->ir = ir;
    p->variant = *variant;
    if (ir)
        p->last_phase = ingot_ir_analyse(ir, p->dependence);
    ingot_text_add(&p->body, "const uint group = (uint)%s + group_id;\n",
                   ingot_use_field(p, INGOT_FIELD_FIRST_GROUP, 0, 0).text);
    ingot_gpu_kinds[variant->kind]->print_body(p);
    bool whole = assemble(p, dialect, out);
    ingot_text_free(&p->body);
    ingot_text_free(&p->definitions);
    ingot_free(p);
    return whole ? NULL : ingot_error_no_memory();
}

void ingot_source_free(ingot_source *source)
{
    ingot_text_free(&source->text);
    ingot_free(source->fields);
    *source = (ingot_source){0};
}

static int64_t param_bits(ingot_scalar param, ingot_dtype type)
{
    if (type != INGOT_F32)
        return param.integer;
    union {
        float real;
        uint32_t bits;
    } single = {(float)param.real};
    return single.bits;
}

static int64_t field_value(ingot_field field, const ingot_job *job, const ingot_grid *grid,
                           const ingot_piece *piece)
{
    if (field.id >= INGOT_FIELD_OWN)
        return ingot_gpu_kinds[ingot_kind_of(job)]->field_value(field, job, grid, piece);
    const ingot_launch *launch = job->launch;
    switch ((ingot_common_field)field.id) {
    case INGOT_FIELD_FIRST_GROUP:
        return piece->first_group;
    case INGOT_FIELD_SIZE:
        return launch->sizes[field.i];
    case INGOT_FIELD_MULTIPLIER:
        return ingot_divisor_multiplier(launch->sizes[field.i]);
    case INGOT_FIELD_SHIFT:
        return ingot_bits_for(launch->sizes[field.i]);
    case INGOT_FIELD_OFFSET:
        return launch->layouts[field.i].offset;
    case INGOT_FIELD_STRIDE:
        return launch->layouts[field.i].strides[field.j];
    case INGOT_FIELD_PARAM:
        return param_bits(launch->params[field.i], field.j);
    case INGOT_FIELD_AXIS_SIZE:
        return launch->axes[field.i].size;
    case INGOT_FIELD_AXIS_STRIDE:
        return launch->axes[field.i].stride;
    case INGOT_FIELD_ROUTINE_SIZE:
        return job->routine->sizes[field.i];
    case INGOT_FIELD_ROUTINE_OFFSET:
        return job->routine->layouts[field.i].offset;
    case INGOT_FIELD_KEEPS_RESULT:
        return !job->drops_result;
    }
    return 0;
}

void ingot_source_pack(const ingot_source *source, const ingot_job *job, const ingot_grid *grid,
                       const ingot_piece *piece, void *block)
{
    char *at = block;
    memset(at, 0, source->argument_bytes);
    for (int f = 0; f < source->field_count; f++) {
        int64_t value = field_value(source->fields[f], job, grid, piece);
        memcpy(at, &value, source->fields[f].bytes); /* the low bytes come first */
        at += source->fields[f].bytes;
    }
}
