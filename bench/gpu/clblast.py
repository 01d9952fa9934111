"""CLBlast's float32 matmul and convolution on the first OpenCL device, through ctypes."""

import ctypes
import functools
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

import torch

ALL_DEVICES = c_uint64(0xFFFFFFFF)
COPY_FROM_HOST = c_uint64(1 << 5)
ROW_MAJOR, PLAIN, TRANSPOSED, CROSS_CORRELATION = 101, 111, 112, 151


class Session:
    def __init__(self) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        self.blas = ctypes.CDLL("libclblast.so.1")
        for creator in ("clCreateContext", "clCreateCommandQueue", "clCreateBuffer"):
            getattr(self.cl, creator).restype = c_void_p
        platform, device = c_void_p(), c_void_p()
        check(self.cl.clGetPlatformIDs(1, byref(platform), None))
        check(self.cl.clGetDeviceIDs(platform, ALL_DEVICES, 1, byref(device), None))
        self.context = c_void_p(self.cl.clCreateContext(None, 1, byref(device), None, None, None))
        self.queue = c_void_p(self.cl.clCreateCommandQueue(self.context, device, c_uint64(0), None))

    def buffer(self, tensor: torch.Tensor) -> c_void_p:
        size, data, status = c_size_t(tensor.nbytes), c_void_p(tensor.data_ptr()), c_int()
        made = self.cl.clCreateBuffer(self.context, COPY_FROM_HOST, size, data, byref(status))
        check(status.value)
        return c_void_p(made)


def check(status: int) -> None:
    if status:
        raise OSError(f"OpenCL or CLBlast reported error {status}")


session = functools.cache(Session)


def is_available() -> bool:
    try:
        session()
    except OSError:
        return False
    return True


class Routine:
    arguments: tuple[object, ...]

    def __init__(self, function: str, *shape: int) -> None:
        self.function = function
        self.host = torch.zeros(shape)
        self.device = session().buffer(self.host)

    def run(self) -> None:
        check(getattr(session().blas, self.function)(*self.arguments))
        check(session().cl.clFinish(session().queue))

    def result(self) -> torch.Tensor:
        span = c_size_t(0), c_size_t(self.host.nbytes), c_void_p(self.host.data_ptr())
        read = session().cl.clEnqueueReadBuffer
        check(read(session().queue, self.device, 1, *span, 0, None, None))
        return self.host


class Product(Routine):
    """a @ b, where b is contiguous and a is contiguous or the transpose of such a matrix."""

    def __init__(self, a: torch.Tensor, b: torch.Tensor) -> None:
        super().__init__("CLBlastSgemm", len(a), b.shape[1])
        (m, k), n, start = a.shape, b.shape[1], c_size_t(0)
        self.arguments = (
            *(ROW_MAJOR, PLAIN if a.is_contiguous() else TRANSPOSED, PLAIN),
            *(c_size_t(m), c_size_t(n), c_size_t(k), c_float(1)),
            *(session().buffer(a), start, c_size_t(max(a.stride()))),
            *(session().buffer(b), start, c_size_t(n), c_float(0)),
            *(self.device, start, c_size_t(n), byref(session().queue), None),
        )


class Convolution(Routine):
    """With a padding, stride and dilation of 1, and a weight that keeps the images' shape."""

    def __init__(self, images: torch.Tensor, weight: torch.Tensor) -> None:
        super().__init__("CLBlastSconvgemm", *images.shape)
        sizes = *images.shape[1:], *weight.shape[2:], *[1] * 6, len(weight), len(images)
        start = c_size_t(0)
        self.arguments = (
            *(CROSS_CORRELATION, *map(c_size_t, sizes)),
            *(session().buffer(images), start, session().buffer(weight), start),
            *(self.device, start, byref(session().queue), None),
        )
