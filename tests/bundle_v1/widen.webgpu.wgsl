@group(0) @binding(0) var<storage, read> X: array<u32>;
@group(0) @binding(1) var<storage, read_write> Y: array<vec4<u32>>;
struct Y_kernel_words { blocks: i32, grid_x: i32, n_by_4: i32, step: f32 }
@group(0) @binding(2) var<uniform> words: Y_kernel_words;

@compute @workgroup_size(256)
fn Y_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let n_by_4 = words.n_by_4;
  let step = words.step;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i_block = t0 + block_x;
    let t1 = i_block * 256 + thread;
    if (t1 < n_by_4) {
      let X_value = X[t1];
      let t2 = bitcast<u32>(f32(i32(X_value << 24u) >> 24u) * step);
      let t3 = bitcast<u32>(f32(i32(X_value << 16u) >> 24u) * step);
      let t4 = bitcast<u32>(f32(i32(X_value << 8u) >> 24u) * step);
      Y[t1] = vec4<u32>(t2, t3, t4, bitcast<u32>(f32(i32(X_value) >> 24u) * step));
    }
  }
}

struct Y_kernel_1_words { blocks: i32, grid_x: i32, n: i32, step: f32 }
@group(0) @binding(2) var<uniform> words_1: Y_kernel_1_words;

@compute @workgroup_size(256)
fn Y_kernel_1(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words_1.blocks;
  let grid_x = words_1.grid_x;
  let n = words_1.n;
  let step = words_1.step;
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
      let t8 = bitcast<u32>(f32(i32(t7 << 24u) >> 24u) * step);
      let t9 = bitcast<u32>(f32(i32(t7 << 16u) >> 24u) * step);
      let t10 = bitcast<u32>(f32(i32(t7 << 8u) >> 24u) * step);
      let t11 = t4 + 3 < n;
      let t12 = bitcast<u32>(f32(i32(t7) >> 24u) * step);
      if (t11) {
        Y[t1] = vec4<u32>(t8, t9, t10, t12);
      } else {
        if (t5) {
          let Y_old = Y[t1];
          let t13 = select(Y_old.y, t9, t4 + 1 < n);
          Y[t1] = vec4<u32>(select(Y_old.x, t8, t5), t13, select(Y_old.z, t10, t4 + 2 < n),
              select(Y_old.w, t12, t11));
        }
      }
    }
  }
}
