fn dot_int8_int8(x: u32, y: u32) -> i32 {
  let t0 = (i32(x << 24u) >> 24u) * (i32(y << 24u) >> 24u);
  let t1 = (i32(x << 16u) >> 24u) * (i32(y << 16u) >> 24u);
  let t2 = (i32(x << 8u) >> 24u) * (i32(y << 8u) >> 24u);
  let t3 = (i32(x) >> 24u) * (i32(y) >> 24u);
  return t0 + t1 + t2 + t3;
}

@group(0) @binding(0) var<storage, read> X: array<vec2<u32>>;
@group(0) @binding(1) var<storage, read> W: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> Y: array<u32>;
var<workgroup> X_shared: array<vec2<u32>, 256>;
var<workgroup> W_shared: array<vec2<u32>, 256>;
struct Y_kernel_words { blocks: i32, grid_x: i32, m: i32 }
@group(0) @binding(3) var<uniform> words: Y_kernel_words;

@compute @workgroup_size(256)
fn Y_kernel(@builtin(workgroup_id) group_id: vec3<u32>,
    @builtin(local_invocation_index) local_index: u32) {
  let blocks = words.blocks;
  let grid_x = words.grid_x;
  let m = words.m;
  let block_x = i32(group_id.x);
  let block_y = i32(group_id.y);
  let thread = i32(local_index);
  var Y_total_0 = i32();
  var Y_total_1 = i32();
  var Y_total_2 = i32();
  var Y_total_3 = i32();
  var Y_total_4 = i32();
  var Y_total_5 = i32();
  var Y_total_6 = i32();
  var Y_total_7 = i32();
  var Y_total_8 = i32();
  var Y_total_9 = i32();
  var Y_total_10 = i32();
  var Y_total_11 = i32();
  var Y_total_12 = i32();
  var Y_total_13 = i32();
  var Y_total_14 = i32();
  var Y_total_15 = i32();
  let t0 = block_y * grid_x;
  if (block_x < blocks - t0) {
    let i_j_block = t0 + block_x;
    Y_total_0 = 0;
    Y_total_1 = 0;
    Y_total_2 = 0;
    Y_total_3 = 0;
    Y_total_4 = 0;
    Y_total_5 = 0;
    Y_total_6 = 0;
    Y_total_7 = 0;
    Y_total_8 = 0;
    Y_total_9 = 0;
    Y_total_10 = 0;
    Y_total_11 = 0;
    Y_total_12 = 0;
    Y_total_13 = 0;
    Y_total_14 = 0;
    Y_total_15 = 0;
    let t1 = thread >> 4u;
    let t2 = i_j_block * 64;
    let t3 = thread >> 2u;
    let t4 = t2 + t3 < m;
    let t5 = t3 * 28;
    for (var k_outer = 0; k_outer < 8; k_outer++) {
      let t6 = k_outer * 4;
      let X_value = X[select(0, i_j_block * 2048 + t5 + t6 + thread, t4)];
      let W_value = W[t5 + t6 + thread];
      workgroupBarrier();
      X_shared[thread] = vec2<u32>(select(0u, X_value.x, t4), select(0u, X_value.y, t4));
      W_shared[thread] = W_value;
      workgroupBarrier();
      for (var k_step = 0; k_step < 2; k_step++) {
        let t7 = k_step * 2;
        let t8 = t1 * 4 + t7;
        let X_shared_value = X_shared[t8];
        let X_shared_value_1 = X_shared[t8 + 1];
        let t9 = (thread & 0xf) * 4 + t7;
        let W_shared_value = W_shared[t9];
        let W_shared_value_1 = W_shared[t9 + 1];
        let t10 = Y_total_0 + dot_int8_int8(X_shared_value.x, W_shared_value.x) +
            dot_int8_int8(X_shared_value.y, W_shared_value.y) +
            dot_int8_int8(X_shared_value_1.x, W_shared_value_1.x);
        Y_total_0 = t10 + dot_int8_int8(X_shared_value_1.y, W_shared_value_1.y);
        let W_shared_value_2 = W_shared[t9 + 64];
        let W_shared_value_3 = W_shared[t9 + 65];
        let t11 = Y_total_1 + dot_int8_int8(X_shared_value.x, W_shared_value_2.x) +
            dot_int8_int8(X_shared_value.y, W_shared_value_2.y) +
            dot_int8_int8(X_shared_value_1.x, W_shared_value_3.x);
        Y_total_1 = t11 + dot_int8_int8(X_shared_value_1.y, W_shared_value_3.y);
        let W_shared_value_4 = W_shared[t9 + 128];
        let W_shared_value_5 = W_shared[t9 + 129];
        let t12 = Y_total_2 + dot_int8_int8(X_shared_value.x, W_shared_value_4.x) +
            dot_int8_int8(X_shared_value.y, W_shared_value_4.y) +
            dot_int8_int8(X_shared_value_1.x, W_shared_value_5.x);
        Y_total_2 = t12 + dot_int8_int8(X_shared_value_1.y, W_shared_value_5.y);
        let W_shared_value_6 = W_shared[t9 + 192];
        let W_shared_value_7 = W_shared[t9 + 193];
        let t13 = Y_total_3 + dot_int8_int8(X_shared_value.x, W_shared_value_6.x) +
            dot_int8_int8(X_shared_value.y, W_shared_value_6.y) +
            dot_int8_int8(X_shared_value_1.x, W_shared_value_7.x);
        Y_total_3 = t13 + dot_int8_int8(X_shared_value_1.y, W_shared_value_7.y);
        let X_shared_value_2 = X_shared[t8 + 64];
        let X_shared_value_3 = X_shared[t8 + 65];
        let t14 = Y_total_4 + dot_int8_int8(X_shared_value_2.x, W_shared_value.x) +
            dot_int8_int8(X_shared_value_2.y, W_shared_value.y) +
            dot_int8_int8(X_shared_value_3.x, W_shared_value_1.x);
        Y_total_4 = t14 + dot_int8_int8(X_shared_value_3.y, W_shared_value_1.y);
        let t15 = Y_total_5 + dot_int8_int8(X_shared_value_2.x, W_shared_value_2.x) +
            dot_int8_int8(X_shared_value_2.y, W_shared_value_2.y) +
            dot_int8_int8(X_shared_value_3.x, W_shared_value_3.x);
        Y_total_5 = t15 + dot_int8_int8(X_shared_value_3.y, W_shared_value_3.y);
        let t16 = Y_total_6 + dot_int8_int8(X_shared_value_2.x, W_shared_value_4.x) +
            dot_int8_int8(X_shared_value_2.y, W_shared_value_4.y) +
            dot_int8_int8(X_shared_value_3.x, W_shared_value_5.x);
        Y_total_6 = t16 + dot_int8_int8(X_shared_value_3.y, W_shared_value_5.y);
        let t17 = Y_total_7 + dot_int8_int8(X_shared_value_2.x, W_shared_value_6.x) +
            dot_int8_int8(X_shared_value_2.y, W_shared_value_6.y) +
            dot_int8_int8(X_shared_value_3.x, W_shared_value_7.x);
        Y_total_7 = t17 + dot_int8_int8(X_shared_value_3.y, W_shared_value_7.y);
        let X_shared_value_4 = X_shared[t8 + 128];
        let X_shared_value_5 = X_shared[t8 + 129];
        let t18 = Y_total_8 + dot_int8_int8(X_shared_value_4.x, W_shared_value.x) +
            dot_int8_int8(X_shared_value_4.y, W_shared_value.y) +
            dot_int8_int8(X_shared_value_5.x, W_shared_value_1.x);
        Y_total_8 = t18 + dot_int8_int8(X_shared_value_5.y, W_shared_value_1.y);
        let t19 = Y_total_9 + dot_int8_int8(X_shared_value_4.x, W_shared_value_2.x) +
            dot_int8_int8(X_shared_value_4.y, W_shared_value_2.y) +
            dot_int8_int8(X_shared_value_5.x, W_shared_value_3.x);
        Y_total_9 = t19 + dot_int8_int8(X_shared_value_5.y, W_shared_value_3.y);
        let t20 = Y_total_10 + dot_int8_int8(X_shared_value_4.x, W_shared_value_4.x) +
            dot_int8_int8(X_shared_value_4.y, W_shared_value_4.y) +
            dot_int8_int8(X_shared_value_5.x, W_shared_value_5.x);
        Y_total_10 = t20 + dot_int8_int8(X_shared_value_5.y, W_shared_value_5.y);
        let t21 = Y_total_11 + dot_int8_int8(X_shared_value_4.x, W_shared_value_6.x) +
            dot_int8_int8(X_shared_value_4.y, W_shared_value_6.y) +
            dot_int8_int8(X_shared_value_5.x, W_shared_value_7.x);
        Y_total_11 = t21 + dot_int8_int8(X_shared_value_5.y, W_shared_value_7.y);
        let X_shared_value_6 = X_shared[t8 + 192];
        let X_shared_value_7 = X_shared[t8 + 193];
        let t22 = Y_total_12 + dot_int8_int8(X_shared_value_6.x, W_shared_value.x) +
            dot_int8_int8(X_shared_value_6.y, W_shared_value.y) +
            dot_int8_int8(X_shared_value_7.x, W_shared_value_1.x);
        Y_total_12 = t22 + dot_int8_int8(X_shared_value_7.y, W_shared_value_1.y);
        let t23 = Y_total_13 + dot_int8_int8(X_shared_value_6.x, W_shared_value_2.x) +
            dot_int8_int8(X_shared_value_6.y, W_shared_value_2.y) +
            dot_int8_int8(X_shared_value_7.x, W_shared_value_3.x);
        Y_total_13 = t23 + dot_int8_int8(X_shared_value_7.y, W_shared_value_3.y);
        let t24 = Y_total_14 + dot_int8_int8(X_shared_value_6.x, W_shared_value_4.x) +
            dot_int8_int8(X_shared_value_6.y, W_shared_value_4.y) +
            dot_int8_int8(X_shared_value_7.x, W_shared_value_5.x);
        Y_total_14 = t24 + dot_int8_int8(X_shared_value_7.y, W_shared_value_5.y);
        let t25 = Y_total_15 + dot_int8_int8(X_shared_value_6.x, W_shared_value_6.x) +
            dot_int8_int8(X_shared_value_6.y, W_shared_value_6.y) +
            dot_int8_int8(X_shared_value_7.x, W_shared_value_7.x);
        Y_total_15 = t25 + dot_int8_int8(X_shared_value_7.y, W_shared_value_7.y);
      }
    }
    let t26 = i_j_block * 4096 + t1 * 48 + thread;
    let t27 = t2 + t1;
    if (t27 < m) {
      Y[t26] = u32(Y_total_0);
      Y[t26 + 16] = u32(Y_total_1);
      Y[t26 + 32] = u32(Y_total_2);
      Y[t26 + 48] = u32(Y_total_3);
    }
    let t28 = i_j_block * 4;
    let t29 = (m + 15) >> 4u;
    if ((t28 + 1 < t29) & (t27 + 16 < m)) {
      Y[t26 + 1024] = u32(Y_total_4);
      Y[t26 + 1040] = u32(Y_total_5);
      Y[t26 + 1056] = u32(Y_total_6);
      Y[t26 + 1072] = u32(Y_total_7);
    }
    if ((t28 + 2 < t29) & (t27 + 32 < m)) {
      Y[t26 + 2048] = u32(Y_total_8);
      Y[t26 + 2064] = u32(Y_total_9);
      Y[t26 + 2080] = u32(Y_total_10);
      Y[t26 + 2096] = u32(Y_total_11);
    }
    if ((t28 + 3 < t29) & (t27 + 48 < m)) {
      Y[t26 + 3072] = u32(Y_total_12);
      Y[t26 + 3088] = u32(Y_total_13);
      Y[t26 + 3104] = u32(Y_total_14);
      Y[t26 + 3120] = u32(Y_total_15);
    }
  }
}
