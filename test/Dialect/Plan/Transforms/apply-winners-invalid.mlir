// RUN: echo '{"target": "cpu", "winners": [1]}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=LIST
// LIST: .json: winners must be an object

// RUN: echo '{"target": "cpu", "winners": {"swiglu m=1": 1}}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL: winners has the key 'swiglu m=1', whose first word must be one of matmul, matmul_swiglu, matmul_swiglu_grad, fp8_matmul, flash_mask, flash_mask_grad

// RUN: echo '{"target": "cpu", "winners": {"matmul_swiglu": 2}}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=FUSED
// FUSED: winners: 'matmul_swiglu' is 2, and must be a whole number from 0 to 1

// RUN: echo '{"target": "cpu", "winners": {"matmul": 0.5}}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=NUMBER
// RUN: echo '{"target": "cpu", "winners": {"matmul": -1}}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=NUMBER
// RUN: echo '{"target": "cpu", "winners": {"matmul": true}}' > %t.json
// RUN: not spcc-opt %s --plan-apply-winners=device=%t.json 2>&1 | FileCheck %s --check-prefix=NUMBER
// NUMBER: winners: 'matmul' is {{.*}}, and must be a whole number from 0 to 7

module {}
