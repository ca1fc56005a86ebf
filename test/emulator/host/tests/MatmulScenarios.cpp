#include "host/tests/Product.h"
#include "host/tests/Scenario.h"

constexpr int side = 16;

/// Its result starts as NaN, and the inputs have room to move by a column.
static Product squareOfOnes() {
  std::vector ones(side * (side + 1), __nv_bfloat16(1.0f));
  Matrix input{upload(ones), CUDA_R_16BF, side, side, side};
  return {input, input, {allocate(side * side), CUDA_R_32F, side, side, side}};
}

static void runAndCheck(const Product &product) {
  check(product.run());
  for (float value :
       download(static_cast<float *>(product.d.data), side * side))
    expectValue(value, side);
}

static void shortLeadingDimension(bool planted) {
  Product product = squareOfOnes();
  product.a.leading -= planted;
  runAndCheck(product);
}

static void matrixPastEnd(bool planted) {
  Product product = squareOfOnes();
  product.b.leading += planted ? 2 : 1;
  runAndCheck(product);
}

static void mismatchedShapes(bool planted) {
  Product product = squareOfOnes();
  product.b.rows -= planted;
  runAndCheck(product);
}

static void mixedInputs(bool planted) {
  Product product = squareOfOnes();
  if (planted)
    product.b.type = CUDA_R_32F;
  runAndCheck(product);
}

static void brokenAlignment(bool planted) {
  Product product = squareOfOnes();
  product.a.data = static_cast<char *>(product.a.data) + 16;
  product.alignment = planted ? 256 : 16;
  runAndCheck(product);
}

static void accumulationIntoNothing(bool planted) {
  Product product = squareOfOnes();
  product.beta = planted;
  runAndCheck(product);
}

static void resultOverInput(bool planted) {
  Product product = squareOfOnes();
  // The columns of A and D take turns in one buffer.
  auto *both = upload(std::vector(2 * side * side, __nv_bfloat16(1.0f)));
  product.a = {both, CUDA_R_16BF, side, side, 2 * side};
  product.d = product.a;
  product.d.data = both + (planted ? side / 2 : side);
  check(product.run());
  expectValue(download(both, side + 1)[side], side);
}

static void liveWorkspace(bool planted) {
  float *live = upload(std::vector<float>(128, 7));
  Product product = squareOfOnes();
  product.workspace = planted ? live : live + 64;
  product.workspaceBytes = 256;
  runAndCheck(product);
  expectOnDevice(live, 7);
}

template <void (*Plant)(Product &)>
static void inFp8(bool planted) {
  Product product = makeFp8Product();
  if (planted)
    Plant(product);
  check(product.run());
  expect(hasFp8Result(product), "the product in FP8 is wrong");
}

static void untranspose(Product &product) { product.a.isTransposed = false; }
static void shortenDepth(Product &product) {
  product.a.rows = product.b.rows = 24;
}
static void mixScaleModes(Product &product) {
  product.a.hasScalesByLine = false;
}
static void shiftScales(Product &product) { product.b.scales += 4; }
static void misalignOneScale(Product &product) {
  product.a.hasScalesByLine = product.b.hasScalesByLine = false;
  ++product.b.scales;
}

static const bool added =
    addScenarios({{"short-leading-dimension", shortLeadingDimension},
                  {"matrix-past-end", matrixPastEnd},
                  {"mismatched-shapes", mismatchedShapes},
                  {"mixed-inputs", mixedInputs},
                  {"broken-alignment", brokenAlignment},
                  {"accumulation-into-nothing", accumulationIntoNothing},
                  {"result-over-input", resultOverInput},
                  {"fp8-not-transposed", inFp8<untranspose>},
                  {"fp8-odd-depth", inFp8<shortenDepth>},
                  {"fp8-mixed-scales", inFp8<mixScaleModes>},
                  {"fp8-scales-past-end", inFp8<shiftScales>},
                  {"fp8-misaligned-scale", inFp8<misalignOneScale>},
                  {"live-workspace", liveWorkspace}});
