@group(0) @binding(0) var<storage, read> A_data: array<u32>;
@group(0) @binding(1) var<storage, read_write> A_d_plane: array<vec4<u32>>;
struct A_d_plane_kernel_words { blocks: i32, grid_x: i32, n_by_32: i32 }
@group(0) @binding(2) var<uniform> words: A_d_plane_kernel_words;

@compute @workgroup_size(256)
fn A_d_plane_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let n_by_32 = words.n_by_32;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i0_i1_block = t0 + block_x;
    let t1 = i0_i1_block * 256 + thread;
    if (t1 < n_by_32) {
      let t2 = i0_i1_block * 9216 + thread * 36;
      let A_data_value = A_data[t2];
      let A_data_value_1 = A_data[t2 + 4];
      let A_data_value_2 = A_data[t2 + 9];
      let A_data_value_3 = A_data[t2 + 13];
      let A_data_value_4 = A_data[t2 + 18];
      let A_data_value_5 = A_data[t2 + 22];
      let A_data_value_6 = A_data[t2 + 27];
      let A_data_value_7 = A_data[t2 + 31];
      let A_data_value_8 = A_data[t2];
      let A_data_value_9 = A_data[t2 + 4];
      let A_data_value_10 = A_data[t2 + 9];
      let A_data_value_11 = A_data[t2 + 13];
      let A_data_value_12 = A_data[t2 + 18];
      let A_data_value_13 = A_data[t2 + 22];
      let A_data_value_14 = A_data[t2 + 27];
      let t3 = (A_data_value & 0xffu) | (((A_data_value_8 >> 8u) << 8u) & 0xff00u);
      let t4 = (t3 | (((A_data_value_1 >> 16u) << 16u) & 0xff0000u)) +
          ((A_data_value_9 >> 24u) << 24u);
      let t5 = (A_data_value_2 & 0xffu) | (((A_data_value_10 >> 8u) << 8u) & 0xff00u);
      let t6 = (t5 | (((A_data_value_3 >> 16u) << 16u) & 0xff0000u)) +
          ((A_data_value_11 >> 24u) << 24u);
      let t7 = (A_data_value_4 & 0xffu) | (((A_data_value_12 >> 8u) << 8u) & 0xff00u);
      let t8 = (t7 | (((A_data_value_5 >> 16u) << 16u) & 0xff0000u)) +
          ((A_data_value_13 >> 24u) << 24u);
      let t9 = (A_data_value_6 & 0xffu) | (((A_data_value_14 >> 8u) << 8u) & 0xff00u);
      let t10 = (t9 | (((A_data_value_7 >> 16u) << 16u) & 0xff0000u)) +
          ((A_data[t2 + 31] >> 24u) << 24u);
      A_d_plane[t1] = vec4<u32>(t4, t6, t8, t10);
    }
  }
}

@group(0) @binding(0) var<storage, read> A_data_1: array<vec2<u32>>;
@group(0) @binding(1) var<storage, read_write> A_qs_plane: array<vec2<u32>>;
struct A_qs_plane_kernel_words { blocks: i32, grid_x: i32, n_by_32: i32 }
@group(0) @binding(2) var<uniform> words_1: A_qs_plane_kernel_words;

@compute @workgroup_size(256)
fn A_qs_plane_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words_1.blocks;
  let grid_x = words_1.grid_x;
  let n_by_32 = words_1.n_by_32;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i0_i1_block = t0 + block_x;
    let t1 = i0_i1_block * 256 + thread;
    if (t1 < n_by_32 * 16) {
      let t2 = n_by_32 * 2;
      let t3 = select(i32(u32(i0_i1_block * 128 + (thread >> 1u)) % u32(n_by_32)), 0,
          n_by_32 == 0) * 9;
      let t4 = select(i32(u32(t1) / u32(t2)), 0, t2 == 0) * n_by_32 * 9 + t3;
      let t5 = t4 + 1;
      let t6 = t5 >> 2u;
      let A_data_value = A_data_1[t6];
      let A_data_value_1 = A_data_1[t6 + 1];
      let A_data_value_2 = A_data_1[(t4 >> 2u) + 2];
      let t7 = ((t5 >> 1u) & 1) == 0;
      let t8 = u32((((t5 & 3) * 2) & 3) * 8);
      let t9 = select(A_data_value_1.x, A_data_value.y, t7);
      let t10 = 31u - t8;
      let t11 = (select(A_data_value.y, A_data_value.x, t7) >> t8) | ((t9 << 1u) << t10);
      let t12 = thread & 1;
      let t13 = ((t11 & 0xffu) >> u32(t12 * 4)) & 0xfu;
      let t14 = ((t11 >> 8u) & 0xffu) >> u32(((t12 + 2) & 1) * 4);
      let t15 = ((t11 >> 16u) & 0xffu) >> u32(((t12 + 4) & 1) * 4);
      let t16 = t13 | ((t14 << 4u) & 0xf0u) | ((t15 << 8u) & 0xf00u);
      let t17 = ((t11 >> 24u) >> u32(((t12 + 6) & 1) * 4)) << 12u;
      let t18 = select(A_data_value_1.y, A_data_value_1.x, t7);
      let t19 = (t9 >> t8) | ((t18 << 1u) << t10);
      let t20 = ((t19 & 0xffu) >> u32(((t12 + 8) & 1) * 4)) << 16u;
      let t21 = ((t19 >> 8u) & 0xffu) >> u32(((t12 + 10) & 1) * 4);
      let t22 = t16 | (t17 & 0xf000u) | (t20 & 0xf0000u) | ((t21 << 20u) & 0xf00000u);
      let t23 = ((t19 >> 16u) & 0xffu) >> u32(((t12 + 12) & 1) * 4);
      let t24 = ((t19 >> 24u) >> u32(((t12 + 14) & 1) * 4)) << 28u;
      let t25 = t22 | ((t23 << 24u) & 0xf000000u) | t24;
      let t26 = select(A_data_value_2.x, A_data_value_1.y, t7);
      let t27 = (t18 >> t8) | ((t26 << 1u) << t10);
      let t28 = ((t27 & 0xffu) >> u32(((t12 + 16) & 1) * 4)) & 0xfu;
      let t29 = ((t27 >> 8u) & 0xffu) >> u32(((t12 + 18) & 1) * 4);
      let t30 = ((t27 >> 16u) & 0xffu) >> u32(((t12 + 20) & 1) * 4);
      let t31 = t28 | ((t29 << 4u) & 0xf0u) | ((t30 << 8u) & 0xf00u);
      let t32 = ((t27 >> 24u) >> u32(((t12 + 22) & 1) * 4)) << 12u;
      let t33 = (t26 >> t8) | ((select(A_data_value_2.y, A_data_value_2.x, t7) << 1u) << t10);
      let t34 = ((t33 & 0xffu) >> u32(((t12 + 24) & 1) * 4)) << 16u;
      let t35 = ((t33 >> 8u) & 0xffu) >> u32(((t12 + 26) & 1) * 4);
      let t36 = t31 | (t32 & 0xf000u) | (t34 & 0xf0000u) | ((t35 << 20u) & 0xf00000u);
      let t37 = ((t33 >> 16u) & 0xffu) >> u32(((t12 + 28) & 1) * 4);
      let t38 = ((t33 >> 24u) >> u32(((t12 + 30) & 1) * 4)) << 28u;
      A_qs_plane[t1] = vec2<u32>(t25, t36 | ((t37 << 24u) & 0xf000000u) | t38);
    }
  }
}
