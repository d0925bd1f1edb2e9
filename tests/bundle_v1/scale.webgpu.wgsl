fn convert_int64_as_float32(x: vec2<u32>) -> u32 {
  let t0 = (i32(x.y) < 0) | ((x.y == 0u) & (x.x < 0u));
  let t1 = select(x.y, 0u - x.y - select(0u, 1u, 0u < x.x), t0);
  let t2 = t1 != 0u;
  let t3 = select(x.x, 0u - x.x, t0);
  let t4 = select(t3, t1, t2);
  let t5 = (t4 >> 24u) != 0u;
  let t6 = bitcast<u32>(f32(i32(select(t4, t4 >> 8u, t5) | 1u))) >> 23u;
  let t7 = i32(t6) - 127 + select(0, 8, t5) + select(0, 32, t2);
  let t8 = t7 == 63;
  let t9 = u32(62 - t7);
  let t10 = t9 < 32u;
  let t11 = t9 & 0x1fu;
  let t12 = t3 >> 1u;
  let t13 = t3 << t11;
  let t14 = select(select(t13, (t1 << t11) | (t12 >> (31u - t11)), t10), t1 >> 1u, t8);
  let t15 = 0u != select(select(0u, t13, t10), t12 | (t1 << 31u) | (t3 & 1u), t8);
  let t16 = t14 | select(0u, 1u, t15 | (t14 != t14));
  let t17 = max(t7, -126);
  let t18 = u32(min(t17 - -126, 256)) << 23u;
  let t19 = t17 - t7 + 7;
  let t20 = u32(t19);
  let t21 = t16 + ((1u << (t20 - 1u)) - 1u) + ((t16 >> t20) & 1u);
  let t22 = select(min(t18 + select(0u, t21 >> t20, t19 < 32), 0x7f800000u), 0u, t16 == 0u);
  return t22 | select(0u, 0x80000000u, t0);
}

@group(0) @binding(0) var<storage, read> X: array<u32>;
@group(0) @binding(1) var<storage, read_write> Y: array<vec4<u32>>;
struct Y_kernel_words { blocks: i32, grid_x: i32, n_by_4: i32, step: f32, shift_low: u32,
    shift_high: u32 }
@group(0) @binding(2) var<uniform> words: Y_kernel_words;

@compute @workgroup_size(256)
fn Y_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let n_by_4 = words.n_by_4;
  let step = words.step;
  let shift_high = words.shift_high;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i_block = t0 + block_x;
    let t1 = i_block * 256 + thread;
    if (t1 < n_by_4) {
      let X_value = X[t1];
      let t2 = bitcast<f32>(convert_int64_as_float32(vec2<u32>(shift_high,
          u32(i32(shift_high) >> 31u))));
      let t3 = bitcast<u32>(f32(i32(X_value << 24u) >> 24u) * step + t2);
      let t4 = bitcast<u32>(f32(i32(X_value << 16u) >> 24u) * step + t2);
      let t5 = bitcast<u32>(f32(i32(X_value << 8u) >> 24u) * step + t2);
      Y[t1] = vec4<u32>(t3, t4, t5, bitcast<u32>(f32(i32(X_value) >> 24u) * step + t2));
    }
  }
}

struct Y_kernel_1_words { blocks: i32, grid_x: i32, n: i32, step: f32, shift_low: u32,
    shift_high: u32 }
@group(0) @binding(2) var<uniform> words_1: Y_kernel_1_words;

@compute @workgroup_size(256)
fn Y_kernel_1(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words_1.blocks;
  let grid_x = words_1.grid_x;
  let n = words_1.n;
  let step = words_1.step;
  let shift_high = words_1.shift_high;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i_block = t0 + block_x;
    let t1 = i_block * 256 + thread;
    if (t1 < ((n + 3) >> 2u)) {
      let t2 = i_block * 1024;
      let t3 = thread * 4;
      let t4 = t2 + t3;
      let t5 = t4 < n;
      let X_value = X[select(0, t1, t5)];
      let t6 = u32(max(min(n - t2 - t3, 4), 0) * 8);
      let t7 = X_value & ~select(0u, 0xffffffffu << t6, t6 < 32u);
      let t8 = bitcast<f32>(convert_int64_as_float32(vec2<u32>(shift_high,
          u32(i32(shift_high) >> 31u))));
      let t9 = bitcast<u32>(f32(i32(t7 << 24u) >> 24u) * step + t8);
      let t10 = bitcast<u32>(f32(i32(t7 << 16u) >> 24u) * step + t8);
      let t11 = bitcast<u32>(f32(i32(t7 << 8u) >> 24u) * step + t8);
      let t12 = t4 + 3 < n;
      let t13 = bitcast<u32>(f32(i32(t7) >> 24u) * step + t8);
      if (t12) {
        Y[t1] = vec4<u32>(t9, t10, t11, t13);
      } else {
        if (t5) {
          let Y_old = Y[t1];
          let t14 = select(Y_old.y, t10, t4 + 1 < n);
          Y[t1] = vec4<u32>(select(Y_old.x, t9, t5), t14, select(Y_old.z, t11, t4 + 2 < n),
              select(Y_old.w, t13, t12));
        }
      }
    }
  }
}
