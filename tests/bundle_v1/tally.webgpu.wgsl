@group(0) @binding(0) var<storage, read> Keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> Counts: array<atomic<u32>>;
struct Counts_kernel_words { blocks: i32, grid_x: i32, n_by_4: i32 }
@group(0) @binding(2) var<uniform> words: Counts_kernel_words;

@compute @workgroup_size(64)
fn Counts_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let n_by_4 = words.n_by_4;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let blockIdx_x = t0 + block_x;
    if (blockIdx_x * 64 + thread < n_by_4 * 4) {
      let Keys_1 = Keys[blockIdx_x * 16 + (thread >> 2u)];
      atomicAdd(&Counts[i32((Keys_1 >> u32((thread & 3) * 8)) & 0xffu) & 7], 1u);
    }
  }
}

@group(0) @binding(0) var<storage, read> Counts_1: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> Totals: array<vec4<u32>>;

@compute @workgroup_size(2)
fn Totals_updated_kernel(@builtin(local_invocation_index) local_index: u32) {
  let thread = i32(local_index);
  let Counts_value = Counts_1[thread];
  let Totals_value = Totals[thread];
  let t0 = u32(i32(Totals_value.x) + i32(Counts_value.x));
  let t1 = u32(i32(Totals_value.y) + i32(Counts_value.y));
  let t2 = u32(i32(Totals_value.z) + i32(Counts_value.z));
  Totals[thread] = vec4<u32>(t0, t1, t2, u32(i32(Totals_value.w) + i32(Counts_value.w)));
}

struct Counts_kernel_1_words { blocks: i32, grid_x: i32, n_by_2: i32 }
@group(0) @binding(2) var<uniform> words_1: Counts_kernel_1_words;

@compute @workgroup_size(64)
fn Counts_kernel_1(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words_1.blocks;
  let grid_x = words_1.grid_x;
  let n_by_2 = words_1.n_by_2;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let blockIdx_x = t0 + block_x;
    if (blockIdx_x * 64 + thread < n_by_2 * 2) {
      let Keys_1 = Keys[blockIdx_x * 16 + (thread >> 2u)];
      atomicAdd(&Counts[i32((Keys_1 >> u32((thread & 3) * 8)) & 0xffu) & 7], 1u);
    }
  }
}

@compute @workgroup_size(2)
fn Totals_updated_kernel_1(@builtin(local_invocation_index) local_index: u32) {
  let thread = i32(local_index);
  let Counts_value = Counts_1[thread];
  let Totals_value = Totals[thread];
  let t0 = u32(i32(Totals_value.x) + i32(Counts_value.x));
  let t1 = u32(i32(Totals_value.y) + i32(Counts_value.y));
  let t2 = u32(i32(Totals_value.z) + i32(Counts_value.z));
  Totals[thread] = vec4<u32>(t0, t1, t2, u32(i32(Totals_value.w) + i32(Counts_value.w)));
}
