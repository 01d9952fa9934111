// numbers.cpp: see numbers.h.
#include "numbers.h"

#include <c10/util/Load.h>

namespace ingot
{
namespace
{

template <size_t... dtypes> constexpr auto make_loaders(std::index_sequence<dtypes...>)
{
    return std::array{+[](const void *address) {
        return c10::Scalar(
            c10::load<internals::ScalarTypeToCPPTypeT<scalar_types[dtypes]>>(address));
    }...};
}

} // namespace

c10::Scalar load_scalar(const void *address, ingot_dtype dtype)
{
    static constexpr auto loaders = make_loaders(std::make_index_sequence<INGOT_DTYPE_COUNT>());
    return loaders[dtype](address);
}

std::optional<ingot_number> to_number(const c10::Scalar &scalar)
{
    if (scalar.isSymbolic())
        return std::nullopt;
    switch (scalar.type()) {
    case c10::kBool:
        return integer_number(scalar.toBool(), INGOT_BOOL);
    case c10::kLong:
        return integer_number(scalar.toLong());
    case c10::kDouble:
        return real_number(scalar.toDouble());
    case c10::kComplexDouble: {
        const auto value = scalar.toComplexDouble();
        return ingot_number{INGOT_C128, false, 0, value.real(), value.imag()};
    }
    default:
        return std::nullopt;
    }
}

c10::Scalar to_scalar(const ingot_number &number)
{
    const c10::ScalarType type = scalar_types[number.dtype];
    if (type == c10::kBool)
        return number.integer != 0;
    if (c10::isComplexType(type))
        return c10::complex<double>(number.real, number.imag);
    return c10::isFloatingType(type) ? c10::Scalar(number.real) : c10::Scalar(number.integer);
}

} // namespace ingot
