#include "emit/reserved.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_set>

namespace lanewise::emit {
namespace {

constexpr std::string_view kCppKeywords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
    "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
    "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
    "enum explicit export extern false float for friend goto if import inline int long module "
    "mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected "
    "public register reinterpret_cast requires restrict return short signed sizeof static "
    "static_assert static_cast struct switch template this thread_local throw true try typedef "
    "typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq";

/// The macros that the rules in `is_reserved_in_cuda` would miss.
constexpr std::string_view kCMacros =
    "errno i386 linux math_errhandling stderr stdin stdout unix L_ctermid L_cuserid L_tmpnam "
    "P_tmpdir M_E M_Ef M_El M_Ef32 M_Ef32x M_Ef64 M_Ef64x M_Ef128";

constexpr std::string_view kCudaNames =
    "atomicAdd atomicAnd atomicOr blockDim blockIdx gridDim threadIdx warpSize float2 float4 "
    "int2 int4 uint2 uint4 make_float2 make_float4 make_int2 make_int4 make_uint2 make_uint4 "
    "max min main std shared_memory TensorMap wrapping_abs ceil ceilf cos cosf erf erff exp expf "
    "fabs fabsf floor floorf fmax fmaxf fmin fminf log logf rint rintf rsqrt rsqrtf sin sinf "
    "tanh tanhf";

constexpr std::string_view kWgslKeywords =
    "alias break case const const_assert continue continuing default diagnostic discard else "
    "enable false fn for if let loop override requires return struct switch true var while";

constexpr std::string_view kWgslReservedWords =
    "NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await "
    "become binding_array cast catch class co_await co_return co_yield coherent column_major "
    "common compile compile_fragment concept const_cast consteval constexpr constinit crate "
    "debugger decltype delete demote demote_to_helper do dynamic_cast enum explicit export "
    "extends extern external fallthrough filter final finally friend from fxgroup get goto "
    "groupshared highp impl implements import inline instanceof interface layout lowp macro "
    "macro_rules match mediump meta mod module move mut mutable namespace new nil noexcept "
    "noinline nointerpolation non_coherent noncoherent noperspective null nullptr of operator "
    "package packoffset partition pass patch pixelfragment precise precision premerge priv "
    "protected pub public readonly ref regardless register reinterpret_cast require resource "
    "restrict self set shared sizeof smooth snorm static static_assert static_cast std "
    "subroutine super target template this thread_local throw trait try type typedef typeid "
    "typename typeof union unless unorm unsafe unsized use using varying virtual volatile wgsl "
    "where with writeonly yield";

/// A declaration may hide a predeclared name, so only those that the emitter needs are here. The
/// built-in of an instruction is claimed when it is first called.
constexpr std::string_view kWgslNames =
    "array atomic bool f16 f32 f64 i16 i32 i64 u16 u32 u64 ptr vec2 vec3 vec4 function private "
    "workgroup uniform storage read write read_write abs atomicAdd atomicAnd atomicLoad "
    "atomicOr atomicStore bitcast ceil cos countOneBits exp floor fma inverseSqrt log max min "
    "round select sin sqrt tanh storageBarrier workgroupBarrier subgroupShuffleXor "
    "f32_from_bits";

std::unordered_set<std::string_view> word_set(std::initializer_list<std::string_view> lists) {
  std::unordered_set<std::string_view> words;
  for (const std::string_view list : lists) {
    for (std::size_t start = 0; start < list.size();) {
      const std::size_t end = std::min(list.find(' ', start), list.size());
      words.insert(list.substr(start, end - start));
      start = end + 1;
    }
  }
  return words;
}

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }

}  // namespace

bool is_reserved_in_cuda(std::string_view identifier) {
  static const auto words = word_set({kCppKeywords, kCMacros, kCudaNames});
  // Which macros exist depends on the C library, so all that look like one count: EOF, M_PIf.
  const auto capitals = std::ranges::count_if(identifier, is_upper);
  if (capitals >= 3 &&
      (identifier.starts_with("M_") || std::ranges::none_of(identifier, is_lower))) {
    return true;
  }
  return (capitals > 0 && identifier.starts_with("cuda")) || identifier.starts_with("ptx_") ||
         words.contains(identifier);
}

bool is_reserved_in_wgsl(std::string_view identifier) {
  static const auto words = word_set({kWgslKeywords, kWgslReservedWords, kWgslNames});
  return words.contains(identifier);
}

}  // namespace lanewise::emit
