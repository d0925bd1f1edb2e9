// GGUF's formats, through the public interface. The layouts and the order of each float operation
// are ggml's.
#include <array>
#include <numbers>

#include "blocks/registry.h"

namespace lanewise::blocks {
namespace {

using Entries = std::array<int, 16>;

constexpr Entries kNonLinear = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of e2m1, with no negative zero.
constexpr Entries kDoubledE2m1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Expr f32(const Expr& x) { return x.astype("float32"); }
Expr u8(const Expr& x) { return x.astype("uint8"); }
Expr entry(const Entries& table, const Expr& code) {
  return f32(vector({table.begin(), table.end()}).astype("int8")[code]);
}
/// A code from its low `bits` and the rest.
Expr joined(const Expr& low, int bits, const Expr& high) { return u8(low) | (u8(high) << bits); }

/// Where element `e` lies if each `bytes` bytes hold `layers` runs of that many elements: the first
/// run in the lowest bits of each byte, the second in the next, and so on.
Expr layered(const Expr& e, int bytes, int layers) {
  const int span = bytes * layers;
  return floordiv(e, span) * span + e % bytes * layers + floordiv(e, bytes) % layers;
}

Expr nibble(const Block& b, const Expr& e) { return b("qs", layered(e, 16, 2)); }
Expr five_bits(const Block& b, const Expr& e) { return joined(nibble(b, e), 4, b("qh", e)); }

/// 2^(x - 128), which is subnormal for the first two.
Expr half_power(const Expr& x) {
  const Expr wide = x.astype("uint32");
  return where(wide < 2, 0x200000 << wide, (wide - 1) << 23).reinterpret("float32");
}

/// One of the eight 6-bit scales of q4_k and q5_k, or for `which` = 1, of their minima.
Expr six_bits(const Block& b, const Expr& e, int which) {
  const Expr at = floordiv(e, 32) % 4;
  const Expr own = b(which == 0 ? "scales" : "minima", at);
  const Expr later = joined(b("rest", at * 2 + which), 4, own >> 6);
  return f32(where(floordiv(e, 128) == 0, own & 63, later));
}

Expr k_value(const Block& b, const Expr& e, const Expr& code) {
  return f32(b("d")) * six_bits(b, e, 0) * f32(code) - f32(b("dmin")) * six_bits(b, e, 1);
}

/// A 6-bit scale that is stored plus 32.
Expr centred(const Expr& low, const Expr& high) {
  return f32(joined(low, 4, high).astype("int8") - 32);
}

// Encoders.

Tensor per_block(const Tensor& x, const std::string& name,
                 const std::function<Expr(const Expr& block, const Expr& k)>& value) {
  return compute(
      {x.shape()[0]}, [&](const Indices& i) { return value(i[0], reduce_axis(32)); }, name);
}

Tensor per_element(const Tensor& x, const std::string& name,
                   const std::function<Expr(const Expr& block, const Expr& e)>& value) {
  return compute({x.shape()[0], 32}, [&](const Indices& i) { return value(i[0], i[1]); }, name);
}

Tensor as_half(const Tensor& scale) {
  return per_block(scale, scale.name() + ".half",
                   [&](const Expr& b, const Expr&) { return scale(b).astype("float16"); });
}

Tensor inverse_of(const Tensor& d) {
  return per_block(d, "inverse",
                   [&](const Expr& b, const Expr&) { return where(d(b) == 0, 0, 1 / d(b)); });
}

/// Towards zero. It is not finite only if the stored scale is zero or infinite.
Expr to_code(const Expr& value, int bits) {
  return where(value < 256, minimum(u8(value), (1 << bits) - 1), 0);
}

Tensor nibbles_of(const Tensor& codes) {
  return per_element(codes, "qs", [&](const Expr& b, const Expr& at) {
    return codes(b, at % 2 * 16 + floordiv(at, 2)).astype("uint4");
  });
}

Tensor fifth_bits_of(const Tensor& codes) {
  return per_element(codes, "qh", [&](const Expr& b, const Expr& e) {
    return (codes(b, e) >> 4).astype("uint1");
  });
}

/// The element of the largest magnitude gets code 0.
auto encode_centred(int bits) {
  return [bits](const Tensor& x) {
    const int middle = 1 << (bits - 1);
    const Tensor d = per_block(x, "d", [&](const Expr& b, const Expr& k) {
      return x(b, argmax(abs(x(b, k)), {k})) * (-1.0 / middle);
    });
    const Tensor inverse = inverse_of(d);
    const Tensor codes = per_element(x, "codes", [&](const Expr& b, const Expr& e) {
      return to_code(x(b, e) * inverse(b) + (middle + 0.5), bits);
    });
    NamedTensors fields = {{"d", as_half(d)}, {"qs", nibbles_of(codes)}};
    if (bits == 5) fields["qh"] = fifth_bits_of(codes);
    return fields;
  };
}

/// The codes span the elements, from the least to the greatest.
auto encode_spanning(int bits) {
  return [bits](const Tensor& x) {
    const Tensor m =
        per_block(x, "m", [&](const Expr& b, const Expr& k) { return min(x(b, k), {k}); });
    const Tensor d = per_block(x, "d", [&](const Expr& b, const Expr& k) {
      return (max(x(b, k), {k}) - m(b)) / ((1 << bits) - 1);
    });
    const Tensor inverse = inverse_of(d);
    const Tensor codes = per_element(x, "codes", [&](const Expr& b, const Expr& e) {
      return to_code((x(b, e) - m(b)) * inverse(b) + 0.5, bits);
    });
    NamedTensors fields = {{"d", as_half(d)}, {"m", as_half(m)}, {"qs", nibbles_of(codes)}};
    if (bits == 5) fields["qh"] = fifth_bits_of(codes);
    return fields;
  };
}

NamedTensors encode_bytes(const Tensor& x) {
  const Tensor d =
      per_block(x, "d", [&](const Expr& b, const Expr& k) { return max(abs(x(b, k)), {k}) / 127; });
  const Tensor inverse = inverse_of(d);
  const Tensor codes = per_element(x, "qs", [&](const Expr& b, const Expr& e) {
    // Ties go away from zero.
    const Expr halves = abs(x(b, e) * inverse(b)) * 2;
    const Expr whole = where(halves < 256, (halves.astype("int32") + 1) >> 1, 0);
    return where(x(b, e) < 0, -whole, whole).astype("int8");
  });
  return {{"d", as_half(d)}, {"qs", codes}};
}

NamedTensors encode_mxfp4(const Tensor& x) {
  const Tensor scale = per_block(x, "e", [&](const Expr& b, const Expr& k) {
    const Expr peak = max(abs(x(b, k)), {k});
    const Expr is_tiny = peak < 0x1p-100;
    const Expr bits = where(is_tiny, peak * 0x1p32, peak).reinterpret("int32");
    const Expr above = (bits >> 23) - where(is_tiny, 158, 126);
    const Expr fraction = ((bits & 0x7fffff) | 0x3f000000).reinterpret("float32");
    // ggml takes the floor of a float32 log2, which rounds up just below a power of two.
    const Expr power = floor(f32(above) + (fraction - 1) * std::numbers::log2e).astype("int32");
    return where(peak > 0, u8(power + 125), 0);
  });
  const Tensor codes = per_element(x, "codes", [&](const Expr& b, const Expr& e) {
    const Expr size = abs(x(b, e)) / half_power(scale(b));
    Expr code = constant(0, "uint8");
    for (int next = 1; next < 8; ++next) {
      code = code + u8(size > (kDoubledE2m1[next - 1] + kDoubledE2m1[next]) / 2.0);
    }
    // At the largest scale, the last two codes overflow.
    code = where(scale(b) == 253, minimum(code, 5), code);
    return where((x(b, e) < 0) & (code > 0), code + 8, code);
  });
  return {{"e", scale}, {"qs", nibbles_of(codes)}};
}

}  // namespace

std::vector<BlockFormat> gguf_formats() {
  // clang-format off
  return {
      {"q4_0", 32, 18, {{"d", 0, "float16"}, {"qs", 2, "uint4", 32}},
       [](const Block& b, const Expr& e) { return f32(b("d")) * (f32(nibble(b, e)) - 8); },
       encode_centred(4)},
      {"q4_1", 32, 20, {{"d", 0, "float16"}, {"m", 2, "float16"}, {"qs", 4, "uint4", 32}},
       [](const Block& b, const Expr& e) { return f32(b("d")) * f32(nibble(b, e)) + f32(b("m")); },
       encode_spanning(4)},
      {"q5_0", 32, 22, {{"d", 0, "float16"}, {"qh", 2, "uint1", 32}, {"qs", 6, "uint4", 32}},
       [](const Block& b, const Expr& e) { return f32(b("d")) * (f32(five_bits(b, e)) - 16); },
       encode_centred(5)},
      {"q5_1", 32, 24,
       {{"d", 0, "float16"}, {"m", 2, "float16"}, {"qh", 4, "uint1", 32}, {"qs", 8, "uint4", 32}},
       [](const Block& b, const Expr& e) {
         return f32(b("d")) * f32(five_bits(b, e)) + f32(b("m"));
       },
       encode_spanning(5)},
      {"q8_0", 32, 34, {{"d", 0, "float16"}, {"qs", 2, "int8", 32}},
       [](const Block& b, const Expr& e) { return f32(b("d")) * f32(b("qs", e)); },
       encode_bytes},
      {"q2_k", 256, 84,
       {{"scales", 0, "uint4", 32}, {"qs", 16, "uint2", 256}, {"d", 80, "float16"},
        {"dmin", 82, "float16"}},
       [](const Block& b, const Expr& e) {
         const Expr pair = floordiv(e, 16) * 2;
         return f32(b("d")) * f32(b("scales", pair)) * f32(b("qs", layered(e, 32, 4))) -
                f32(b("dmin")) * f32(b("scales", pair + 1));
       }},
      {"q3_k", 256, 110,
       {{"qh", 0, "uint1", 256}, {"qs", 32, "uint2", 256}, {"scales", 96, "uint4", 16},
        {"tops", 104, "uint2", 16}, {"d", 108, "float16"}},
       [](const Block& b, const Expr& e) {
         const Expr at = floordiv(e, 16);
         const Expr scale = centred(b("scales", layered(at, 8, 2)), b("tops", layered(at, 4, 4)));
         const Expr code = joined(b("qs", layered(e, 32, 4)), 2, b("qh", layered(e, 32, 8)));
         return f32(b("d")) * scale * (f32(code) - 4);
       }},
      {"q4_k", 256, 144,
       {{"d", 0, "float16"}, {"dmin", 2, "float16"}, {"scales", 4, "uint8", 4},
        {"minima", 8, "uint8", 4}, {"rest", 12, "uint4", 8}, {"qs", 16, "uint4", 256}},
       [](const Block& b, const Expr& e) { return k_value(b, e, b("qs", layered(e, 32, 2))); }},
      {"q5_k", 256, 176,
       {{"d", 0, "float16"}, {"dmin", 2, "float16"}, {"scales", 4, "uint8", 4},
        {"minima", 8, "uint8", 4}, {"rest", 12, "uint4", 8}, {"qh", 16, "uint1", 256},
        {"qs", 48, "uint4", 256}},
       [](const Block& b, const Expr& e) {
         return k_value(b, e, joined(b("qs", layered(e, 32, 2)), 4, b("qh", layered(e, 32, 8))));
       }},
      {"q6_k", 256, 210,
       {{"qs", 0, "uint4", 256}, {"qh", 128, "uint2", 256}, {"scales", 192, "int8", 16},
        {"d", 208, "float16"}},
       [](const Block& b, const Expr& e) {
         const Expr code = joined(b("qs", layered(e, 64, 2)), 4, b("qh", layered(e, 32, 4)));
         return f32(b("d")) * f32(b("scales", floordiv(e, 16))) * (f32(code) - 32);
       }},
      {"iq4_nl", 32, 18, {{"d", 0, "float16"}, {"qs", 2, "uint4", 32}},
       [](const Block& b, const Expr& e) { return f32(b("d")) * entry(kNonLinear, nibble(b, e)); }},
      {"iq4_xs", 256, 136,
       {{"d", 0, "float16"}, {"tops", 2, "uint2", 8}, {"scales", 4, "uint4", 8},
        {"qs", 8, "uint4", 256}},
       [](const Block& b, const Expr& e) {
         const Expr at = floordiv(e, 32);
         return f32(b("d")) * centred(b("scales", at), b("tops", at)) *
                entry(kNonLinear, nibble(b, e));
       }},
      {"mxfp4", 32, 17, {{"e", 0, "uint8"}, {"qs", 1, "uint4", 32}},
       [](const Block& b, const Expr& e) {
         return half_power(b("e")) * entry(kDoubledE2m1, nibble(b, e));
       },
       encode_mxfp4},
  };
  // clang-format on
}

}  // namespace lanewise::blocks
