/* opencl.h: what the shared prelude and the schedules need, in OpenCL C 1.2. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef USES_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define GLOBAL __global
#define SHARED __local
#define PRIVATE __private
#define UNALIASED restrict
/* PoCL 3.1 loses a kernel's shared arrays in a function that it does not inline. */
#define FUNCTION static inline __attribute__((always_inline))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define BITS_AS(type, x) as_##type(x)
#define PRECISE(name) name
/* Two shifts would become llvm.fshl, which Oclgrind cannot run. */
#define ROTATED(x, bits) rotate(x, (uint)(bits))

/* These need no support for arithmetic on halves. */
FUNCTION float decode_f16(ushort bits)
{
    return vload_half(0, (const __private half *)&bits);
}

FUNCTION ushort encode_f16(float x)
{
    ushort bits;
    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}
