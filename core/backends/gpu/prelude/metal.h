/* metal.h: what the shared prelude and the schedules need, in Metal Shading Language. */
#include <metal_stdlib>
using namespace metal;

/* Safe math still contracts. The first is reported to stop that on an M4; the second is the only
 * spelling that older compilers may know. */
#pragma METAL fp contract(off)
#pragma STDC FP_CONTRACT OFF

#define GLOBAL device
#define SHARED threadgroup
#define PRIVATE thread
#define UNALIASED /* as buffers are by definition */
#define FUNCTION static inline
#define BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup)
#define GLOBAL_BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)
#define BITS_AS(type, x) as_type<type>(x)
#define PRECISE(name) precise::name

FUNCTION float decode_f16(ushort bits)
{
    return float(as_type<half>(bits));
}

FUNCTION ushort encode_f16(float x)
{
    return as_type<ushort>(half(x));
}
