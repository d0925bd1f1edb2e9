fn decode_float16(x: u32) -> u32 {
  let t0 = x & 0x7fffu;
  let t1 = t0 << 13u;
  let t2 = t1 + 0x38000000u;
  let t3 = select(min(t2, bitcast<u32>(fma(bitcast<f32>(t2), 2.0f, -6.1035156e-05f))),
      t1 | 0x7f800000u, 31743u < t0);
  return t3 | ((x << 16u) & 0x80000000u);
}

fn maximum_float32(x: u32, y: u32) -> u32 {
  let t0 = max(x, y);
  let t1 = max(i32(x), i32(y));
  return select(select(u32(t1), min(x, y), t1 < 0), t0, 0xff800000u < t0);
}

@group(0) @binding(0) var<storage, read> A_d: array<u32>;
@group(0) @binding(1) var<storage, read> A_qs: array<u32>;
@group(0) @binding(2) var<storage, read> B_data: array<u32>;
@group(0) @binding(3) var<storage, read_write> Y: array<vec4<u32>>;
struct Y_kernel_words { blocks: i32, grid_x: i32, n_by_32: i32, gain: f32 }
@group(0) @binding(4) var<uniform> words: Y_kernel_words;

@compute @workgroup_size(256)
fn Y_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let n_by_32 = words.n_by_32;
  let gain = words.gain;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i_j_block = t0 + block_x;
    let t1 = i_j_block * 256;
    let t2 = t1 + thread;
    if (t2 < n_by_32 * 64) {
      let t3 = n_by_32 * 8;
      let t4 = n_by_32 * select(i32(u32(t2) / u32(t3)), 0, t3 == 0);
      let t5 = select(i32(u32(i_j_block * 32 + (thread >> 3u)) % u32(n_by_32)), 0, n_by_32 == 0);
      let t6 = t4 + t5;
      let t7 = t6 >> 1u;
      let A_d_value = A_d[t7];
      let A_qs_value = A_qs[i_j_block * 128 + (thread >> 1u)];
      let t8 = t4 * 17 + t5 * 17;
      let t9 = t8 >> 1u;
      let B_data_value = B_data[t9];
      let B_data_value_1 = B_data[t9];
      let t10 = t6 + 1;
      let B_data_value_2 = B_data[t1 + (t10 >> 1u) + thread];
      let t11 = bitcast<f32>(decode_float16(A_d_value >> u32((t6 & 1) * 16)));
      let t12 = A_qs_value >> u32((thread & 1) * 4 * 4);
      let t13 = bitcast<u32>(t11 * (f32(i32(t12 & 0xfu)) - 8.0f));
      let t14 = (t8 & 1) * 2;
      let t15 = B_data_value >> u32(t14 * 8);
      let t16 = B_data_value_1 >> u32((t14 + 1) * 8);
      let t17 = (t15 & 0xffu) | ((t16 << 8u) & 0xff00u) | ((t15 << 16u) & 0xff0000u);
      let t18 = t17 | (t16 << 24u);
      let t19 = bitcast<f32>(decode_float16(t18));
      let t20 = u32((t10 & 1) * 2 * 8);
      let t21 = (B_data_value_2 >> t20) | ((B_data[t1 + t7 + thread + 1] << 1u) << (31u - t20));
      let t22 = maximum_float32(t13, bitcast<u32>(t19 * f32(i32(t21 << 24u) >> 24u)));
      let t23 = bitcast<u32>(bitcast<f32>(t22) * gain);
      let t24 = bitcast<u32>(t11 * (f32(i32((t12 >> 4u) & 0xfu)) - 8.0f));
      let t25 = bitcast<f32>(decode_float16(t18 >> 16u));
      let t26 = maximum_float32(t24, bitcast<u32>(t25 * f32(i32(t21 << 16u) >> 24u)));
      let t27 = bitcast<u32>(bitcast<f32>(t26) * gain);
      let t28 = bitcast<u32>(t11 * (f32(i32((t12 >> 8u) & 0xfu)) - 8.0f));
      let t29 = maximum_float32(t28, bitcast<u32>(t19 * f32(i32(t21 << 8u) >> 24u)));
      let t30 = bitcast<u32>(t11 * (f32(i32((t12 >> 12u) & 0xfu)) - 8.0f));
      let t31 = bitcast<f32>(maximum_float32(t30, bitcast<u32>(t25 * f32(i32(t21) >> 24u))));
      Y[t2] = vec4<u32>(t23, t27, bitcast<u32>(bitcast<f32>(t29) * gain), bitcast<u32>(t31 * gain));
    }
  }
}
