#include "options/OptionTable.h"

#include <algorithm>

namespace sprun {
namespace {

using enum OptionKind;

constexpr bool shapesPlan = true;
constexpr unsigned runs = Train | Eval;

constexpr OptionSpec table[] = {
    {"model", Compile, Model, "MODEL", "",
     "a Hugging Face folder, a hub name in the local cache, a config (*.json) "
     "or a graph (*.mlir)"},
    {"plan", Compile | runs | Inspect | SelfTest | Measure | Export, Path,
     "FILE", "", "the plan file"},

    {"task", Compile, Choice, "lm|reward|dpo|mlm|classify", "lm",
     "head and loss", shapesPlan},
    {"seq-len", Compile, Count, "N", "", "tokens in a packed row (required)",
     shapesPlan},
    {"micro-batch", Compile, Count, "N", "1",
     "rows per data-parallel rank in one pass", shapesPlan},
    {"mesh", Compile, Mesh, "AXES", "dp=1,sp=1,tp=1",
     "data, sequence (Ulysses) and tensor parallel degrees, where an axis left "
     "out is 1; or auto, to search",
     shapesPlan},
    {"devices", Compile, Count, "N", "", "how many there are, for --mesh auto"},
    {"devices-per-node", Compile, Count, "N", "8", "how many share fast links"},
    {"device", Compile, Model, "NAME", "",
     "a100, h100, h200, cpu or a description (*.json): the hardware that times "
     "are predicted for, "
     "and the default of --target and --memory (default: by --target)"},
    {"target", Compile, Choice, "cpu|sm_80|sm_90", "cpu",
     "the device: sm_80 runs on Ampere and newer GPUs, and sm_90 on Hopper",
     shapesPlan},
    {"dtype", Compile, Choice, "bf16|f32", "bf16",
     "precision of activations and GEMM operands; f32 is for the CPU",
     shapesPlan},
    {"zero", Compile, Choice, "0|1|2|3", "0",
     "over dp and sp, shard moments and master weights; gradients too; weights "
     "too",
     shapesPlan},
    {"zero-within-node", Compile, Flag, "", "false",
     "shard that state within a node, and copy it across nodes", shapesPlan},
    {"recompute", Compile, Choice, "none|cheap|layer|auto", "",
     "what the backward pass computes again; auto is the least that fits "
     "--memory (default: auto with a budget, or else none)",
     shapesPlan},
    {"keep-attention", Compile, Natural, "N", "0",
     "under --recompute layer, the last N layers keep attention's output",
     shapesPlan},
    {"mlp-tile", Compile, Natural, "N", "",
     "tokens that pass through an MLP at one time; 0 is all (default: 16384 "
     "under --recompute layer, if a rank has over twice that, or else 0)",
     shapesPlan},
    {"offload", Compile, Flag, "", "false",
     "keep each layer's input in pinned host memory until the backward pass",
     shapesPlan},
    {"overlap", Compile, Natural, "N", "",
     "hide communication, with collectives cut into at most N chunks; 1 only "
     "reorders, and 0 is off (default: on a GPU up to 4, if that fits and is "
     "predicted to be faster)",
     shapesPlan},
    {"lora-rank", Compile, Count, "N", "",
     "freeze the model, and train adapters of this rank on the blocks' linear "
     "layers (default: train it all)",
     shapesPlan},
    {"lora-alpha", Compile, Real, "X", "",
     "the adapters' scale times their rank (default: twice the rank)",
     shapesPlan},
    {"rope-scaling", Compile, Object, "JSON", "",
     R"(replace the model's, in the export too, as with {"rope_type": "yarn", "factor": 4})",
     shapesPlan},
    {"rope-theta", Compile, Real, "X", "",
     "replace the model's, in the export too", shapesPlan},
    {"num-labels", Compile, Count, "N", "",
     "for classify, how many labels there are (default: as in --label-names, "
     "or the config, or 2)",
     shapesPlan},
    {"label-names", Compile, Names, "A,B", "",
     "for classify, the labels in order, for the export", shapesPlan},
    {"loss-tile", Compile, Count, "N", "",
     "labelled tokens whose logits exist at one time (default: 1024, or 4096 "
     "on a GPU)",
     shapesPlan},
    {"memory", Compile, Bytes, "SIZE", "",
     "budget per device, such as 80GiB; a plan over it is refused (default: "
     "that of --device, or none)"},
    {"emit", Compile, Text, "STAGE", "",
     "write MLIR after this stage, to -o or standard output: graph, "
     "specialise, annotate, propagate, partition, differentiate, recompute, "
     "collectives, fuse, localise, overlap, schedule or allocate"},
    {"report", Compile, Path, "FILE", "", "write a report (*.json or *.html)"},

    {"weights", runs | Export, Model, "MODEL", "",
     "safetensors weights (default: the model that the plan was compiled "
     "from)"},
    {"init", runs, Choice, "random", "",
     "start from seeded random weights instead"},
    {"reference-weights", Eval, Model, "MODEL", "",
     "DPO's reference (default: what --weights was tuned from by DPO, or else "
     "--weights itself)"},
    {"beta", runs, Real, "X", "0.1", "DPO's beta"},
    {"mask-token-id", runs, Natural, "N", "",
     "for mlm records without labels, the token that hides others (default: "
     "the tokenizer's)"},
    {"data", runs | Inspect, Path, "PATH", "",
     "a token store, JSON Lines of records, or - for a stream of them; repeat "
     "it as PATH:WEIGHT to mix. inspect draws a row's mask with it, and the "
     "others require it"},
    {"streaming", runs | Inspect, Flag, "", "false",
     "read JSON Lines a window at a time, and not all at the start"},
    {"window", runs | Inspect, Count, "N", "8192",
     "records that are packed together; also a stream's shuffle buffer"},
    {"skip-bad-records", runs | Inspect, Flag, "", "false",
     "count the bad records of JSON Lines and go on"},
    {"long-records", runs | Inspect, Choice, "auto|split|truncate|refuse",
     "auto",
     "what to do with a record longer than a row or than the model's table of "
     "positions; auto splits those without "
     "labels and truncates the rest"},
    {"checkpoint", Export, Path, "DIR", "",
     "a checkpoint, or a run's folder for its newest whole one (default: the "
     "job file's out)"},
    {"out", Train | Export, Path, "DIR", "",
     "folder for the tuned model, and a run's metrics (required)"},
    {"overwrite", Train | Export, Flag, "", "false",
     "replace a run or a model that --out already holds"},
    {"merge-lora", Train | Export, Flag, "", "false",
     "export the model with its adapters added in, and not the adapters"},
    {"global-batch", Train, Count, "N", "",
     "rows per optimizer step, a multiple of dp x micro-batch (default: that "
     "product)"},
    {"steps", Train, Count, "N", "",
     "stop after this many steps (default: no limit)"},
    {"epochs", Train, Count, "N", "",
     "stop after this many epochs (default: 1, or no limit with --steps)"},
    {"lr", Train, Real, "X", "2e-5", "peak learning rate"},
    {"schedule", Train, Choice, "constant|linear|cosine", "linear",
     "how the learning rate decays after the warm-up"},
    {"warmup", Train, Natural, "N", "0", "warm-up steps"},
    {"warmup-ratio", Train, Fraction, "X", "0",
     "warm-up as a share of all steps"},
    {"min-lr", Train, Real, "X", "0", "the learning rate that decay ends at"},
    {"weight-decay", Train, Real, "X", "0", "AdamW's decay of matrices"},
    {"clip", Train, Real, "X", "1",
     "largest gradient norm; 0 turns clipping off"},
    {"max-skipped", Train, Count, "N", "3",
     "end the run when this many updates in a row are skipped for NaN or "
     "infinity"},
    {"save-grads", Train, Path, "FILE", "",
     "write the first step's unclipped gradients as f32 safetensors"},
    {"eval-data", Train, Path, "PATH", "",
     "records to evaluate on; results go to eval.jsonl in --out"},
    {"eval-every", Train, Count, "N", "",
     "evaluate every N steps (default: only after the last)"},
    {"save-every", Train, Period, "N|TIME", "",
     "write a checkpoint every N steps, or after a time such as 30m (default: "
     "only when stopped)"},
    {"keep-checkpoints", Train, Count, "N", "2", "how many of them are kept"},
    {"stop-after", Train, Count, "N", "",
     "write a checkpoint after step N, and end (default: run to the end)"},
    {"time-limit", Train, Duration, "TIME", "",
     "after a time such as 11.5h, write a checkpoint and exit 75 (default: no "
     "limit)"},
    {"resume", Train, Flag, "", "false",
     "go on from the newest whole checkpoint in --out, or from the start if "
     "there is none"},
    {"allow-changes", Train, Flag, "", "false",
     "resume even with other data, weights or options"},
    {"dry-run", Train, Flag, "", "false",
     "check plan, weights, data, options and free disk, and stop"},
    {"scores", Eval, Path, "FILE", "",
     "write each record's loss, and its answers' rewards, as JSON Lines, in "
     "the input's order"},
    {"row", Inspect, Count, "N", "1", "the packed row whose mask is drawn"},
    {"svg", Inspect, Path, "FILE", "", "also write the drawing to this file"},
    {"reference", SelfTest, Path, "FILE", "",
     "a plan of the same model and --seq-len for one rank (required)"},
    {"seed", runs | SelfTest, Natural, "N", "0",
     "seeds data order, dropout, masking and random weights"},
    {"threads", runs | SelfTest | Measure, Count, "N", "",
     "threads per rank (default: the cores divided among the host's ranks)"},
    {"timeout", runs | SelfTest | Measure, Real, "SECONDS", "600",
     "how long a rank waits for its peers; 0 is no limit"},
    {"profile", Train, Flag, "", "false",
     "end with rank 0's time in each kernel and collective"},
    {"trace", Train, Path, "FILE", "",
     "write a trace of one step, which Perfetto opens"},
    {"peak-tflops", Train, Real, "X", "",
     "a rank's peak rate, for the share of it that a step reaches (default: "
     "that of an A100, H100 or H200)"},
};

} // namespace

std::span<const OptionSpec> optionTable() { return table; }

const OptionSpec *findOption(std::string_view name) {
  const auto *found = std::ranges::find(table, name, &OptionSpec::name);
  return found == std::end(table) ? nullptr : found;
}

} // namespace sprun
