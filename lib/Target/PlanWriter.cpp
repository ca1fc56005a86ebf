#include "spcc/Target/PlanWriter.h"

#include "plan/TrainingContract.h"
#include "spcc/Codegen/Codegen.h"
#include "spcc/Cost/CostModel.h"
#include "spcc/Dialect/Plan/IR/Schema.h"
#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "spcc/Target/Declarations.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
namespace schema = sprun::schema;

namespace spcc {
namespace {

std::vector<std::string> getNames(ArrayRef<graph::Axis> axes) {
  std::vector<std::string> names;
  for (graph::Axis axis : axes)
    names.push_back(axis.str());
  return names;
}

int64_t getStart(plan::BufferOp op) {
  return static_cast<int64_t>(op.getOffset().value_or(0));
}

/// Numbers the buffers as their views are met.
struct Buffers {
  uint32_t getNumber(plan::BufferOp op) {
    auto [entry, isNew] = numbers.try_emplace(op, list.size());
    if (isNew)
      list.emplace_back(getStart(op), op.getBytesAttr().getInt(), op.lasts());
    return entry->second;
  }

  std::vector<schema::Buffer> &list;
  DenseMap<Operation *, uint32_t> numbers{0};
};

std::unique_ptr<sprun::View> convertView(Value value, Buffers &buffers) {
  plan::ViewOp op = plan::getViewOp(value);
  MemRefType type = op.getLayout();
  auto view = std::make_unique<sprun::View>();
  view->offset = getStart(op.getBufferOp()) + op.getOffsetAttr().getInt();
  view->on_host = op.getBufferOp().getOnHost();
  if (!view->on_host)
    view->buffer = buffers.getNumber(op.getBufferOp());
  view->dtype = *plan::toSchema(type.getElementType());
  view->shape = type.getShape();
  view->strides = ArrayRef<int64_t>(op.getStrides());
  if (graph::AxesAttr axes = op.getShiftAxesAttr()) {
    view->shift_axes = getNames(axes.getValue());
    view->shift_bytes = static_cast<int64_t>(op.getShiftBytes());
  }
  return view;
}

template <typename OpType>
std::unique_ptr<sprun::Shard> convertShard(OpType op, Buffers &buffers) {
  auto shard = std::make_unique<sprun::Shard>();
  shard->view = convertView(op.getView(), buffers);
  shard->global_shape = op.getGlobal().getShape();
  graph::Sharding sharding = graph::Sharding::of(op.getGlobal());
  for (const graph::Axes &axes : sharding.dims)
    shard->axes.emplace_back().names = getNames(axes);
  if (op.getCut()) {
    shard->cut = std::make_unique<schema::CutT>();
    shard->cut->axes = getNames(op.getCutAttr().getValue());
    shard->cut->shape = ArrayRef<int64_t>(
        graph::getLocalShape(op.getGlobal(), graph::getMesh(op)));
    shard->cut->start = op.getStartAttr().getInt();
  }
  return shard;
}

std::vector<sprun::Argument> convertArguments(ArrayAttr names, ValueRange views,
                                              Buffers &buffers) {
  std::vector<sprun::Argument> arguments;
  for (auto [name, view] :
       llvm::zip_equal(names.getAsValueRange<StringAttr>(), views)) {
    arguments.emplace_back().name = name;
    arguments.back().view = convertView(view, buffers);
  }
  return arguments;
}

sprun::Launch convertLaunch(plan::LaunchOp op, Buffers &buffers) {
  sprun::Launch launch;
  launch.kernel = op.getKernel();
  launch.reads = convertArguments(op.getReadNames(), op.getReads(), buffers);
  launch.writes = convertArguments(op.getWriteNames(), op.getWrites(), buffers);
  if (DictionaryAttr scalars = op.getScalarsAttr()) {
    for (NamedAttribute scalar : scalars) {
      launch.scalars.emplace_back().name = scalar.getName().str();
      launch.scalars.back().value =
          cast<FloatAttr>(scalar.getValue()).getValueAsDouble();
    }
  }
  return launch;
}

sprun::Collective convertCollective(plan::CollectiveOp op, Buffers &buffers) {
  sprun::Collective collective;
  collective.kind = toSchema(op.getKind());
  collective.axes = getNames(op.getAxes().getValue());
  collective.send = convertView(op.getSend(), buffers);
  collective.receive = convertView(op.getReceive(), buffers);
  collective.micro_batches = toSchema(op.getMicroBatches());
  return collective;
}

/// A file's folder is left out, so that it does not change the plan's bytes.
std::string describe(Location loc) {
  if (auto name = loc->findInstanceOf<NameLoc>())
    return name.getName().str();
  if (auto line = loc->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("line {0}", line.getLine());
  return "";
}

/// Every program numbers its events from 0.
sprun::Program convertProgram(plan::ProgramOp source, uint32_t &eventCount,
                              Buffers &buffers,
                              const LaunchesBesideCollectives &sharing) {
  sprun::Program program;
  program.name = source.getName();
  DenseMap<Value, uint32_t> events;
  auto add = [&](auto op, auto action, uint64_t minTargets = 0) {
    sprun::Instruction &instruction = program.instructions.emplace_back();
    instruction.action.Set(std::move(action));
    instruction.stream = toSchema(op.getStream());
    instruction.location = describe(op.getLoc());
    instruction.min_targets = static_cast<int64_t>(minTargets);
    instruction.beside_collective = sharing.lookup(op);
  };
  for (Operation &any : *source.getBody())
    llvm::TypeSwitch<Operation *>(&any)
        .Case([&](plan::LaunchOp op) {
          add(op, convertLaunch(op, buffers), op.getMinTargets());
        })
        .Case([&](plan::CollectiveOp op) {
          add(op, convertCollective(op, buffers), op.getMinTargets());
        })
        .Case([&](plan::TransferOp op) {
          schema::TransferT transfer;
          transfer.view = convertView(op.getView(), buffers);
          transfer.host_offset = op.getHostOffsetAttr().getInt();
          transfer.to_host = op.getToHost();
          add(op, std::move(transfer));
        })
        .Case([&](plan::RecordOp op) {
          uint32_t event = events.size();
          events[op] = event;
          add(op, schema::RecordEventT{{}, event});
        })
        .Case([&](plan::WaitOp op) {
          add(op, schema::WaitEventT{{}, events.at(op.getEvent())});
        })
        .Case([&](plan::OutputOp op) {
          program.outputs.emplace_back().name = op.getName();
          program.outputs.back().shard = convertShard(op, buffers);
        });
  eventCount = std::max(eventCount, events.size());
  return program;
}

std::vector<std::string> convertNames(ArrayAttr attr) {
  std::vector<std::string> names;
  for (Attribute name : attr ? attr.getValue() : ArrayRef<Attribute>())
    if (auto text = dyn_cast<StringAttr>(name))
      names.push_back(text.str());
  return names;
}

/// 0 for an attribute that is left out.
float toF32(FloatAttr attr) {
  return attr ? static_cast<float>(attr.getValueAsDouble()) : 0;
}

sprun::Parameter convertParameter(plan::ParameterOp op, Buffers &buffers) {
  graph::CheckpointAttr checkpoint = op.getName();
  sprun::Parameter parameter;
  parameter.name = checkpoint.getName().str();
  parameter.aliases = convertNames(checkpoint.getAliases());
  parameter.checkpoint_shape = checkpoint.getShape();
  parameter.master = convertShard(op, buffers);
  parameter.master->nf4_span = checkpoint.getNf4Span();
  if (checkpoint.getOrigin())
    parameter.origin = checkpoint.getOrigin().str();
  parameter.init_mean = toF32(checkpoint.getMean());
  parameter.init_deviation = toF32(checkpoint.getDeviation());
  parameter.init_bound = toF32(checkpoint.getBound());
  parameter.is_head = checkpoint.getHead();
  parameter.checkpoint_start = checkpoint.getStart();
  if (checkpoint.getExpertParts() > 0) {
    parameter.experts = std::make_unique<schema::ExpertsT>();
    parameter.experts->parts = checkpoint.getExpertParts();
    parameter.experts->is_transposed = checkpoint.getTransposed();
    parameter.experts->is_interleaved = checkpoint.getInterleaved();
    parameter.experts->names = convertNames(checkpoint.getByExpert());
  } else {
    parameter.is_transposed = checkpoint.getTransposed();
  }
  parameter.is_buffer = checkpoint.getBuffer();
  parameter.is_frozen = op.getFrozen();
  if (checkpoint.getAdapts())
    parameter.adapts = checkpoint.getAdapts().str();
  return parameter;
}

std::unique_ptr<schema::ModelT> convertModel(graph::ModelAttr attr) {
  auto model = std::make_unique<schema::ModelT>();
  if (!attr)
    return model;
  model->source = attr.getSource();
  model->config = attr.getConfig();
  model->trained_length = attr.getTrainedLength();
  model->carried = convertNames(attr.getCarried());
  model->dropped = convertNames(attr.getDropped());
  if (attr.getEdits())
    model->export_edits = attr.getEdits().str();
  for (graph::FactAttr source : attr.getFacts()) {
    schema::ConfigFactT &fact = model->facts.emplace_back();
    for (StringAttr path : source.getPaths())
      fact.paths.push_back(path.str());
    fact.fallback = source.getFallback();
    fact.value = source.getValue();
    fact.is_for_training = source.getTraining();
  }
  return model;
}

} // namespace

DraftProgram draftProgram(plan::ProgramOp program) {
  DraftProgram draft;
  Buffers buffers{draft.buffers};
  uint32_t eventCount = 0;
  draft.program =
      convertProgram(program, eventCount, buffers, LaunchesBesideCollectives());
  for (Operation &op : *program.getBody())
    if (isa<plan::InstructionOpInterface, plan::RecordOp, plan::WaitOp>(op))
      draft.instructionOps.push_back(&op);
  draft.bufferOps.resize(draft.buffers.size());
  for (auto [op, number] : buffers.numbers)
    draft.bufferOps[number] = cast<plan::BufferOp>(op);
  return draft;
}

sprun::Plan buildPlan(ModuleOp module, const PlanOptions &options,
                      const Hardware &hardware) {
  sprun::Plan plan;
  Buffers buffers{plan.buffers};
  plan.format_version = llvm::to_underlying(schema::Format::Version);
  plan.target = options.at("target");
  for (const auto &[name, value] : options)
    plan.options.push_back({{}, name, value});
  plan.model = convertModel(
      module->getAttrOfType<graph::ModelAttr>(graph::modelAttrName));
  graph::MeshAttr mesh = graph::getMesh(module);
  for (auto [axis, size] : llvm::zip(mesh.getAxes(), mesh.getSizes()))
    plan.mesh.push_back({{}, axis.str(), size});
  plan.arena_bytes = plan::getArenaBytes(module);
  plan.host_bytes = plan::getHostBytes(module);
  for (auto op : module.getOps<plan::BufferOp>())
    if (op.getOnHost())
      plan.host_state_bytes =
          std::max(plan.host_state_bytes,
                   op.getOffsetAttr().getInt() + op.getBytesAttr().getInt());

  for (auto op : module.getOps<plan::ParameterOp>())
    plan.parameters.push_back(convertParameter(op, buffers));
  for (auto op : module.getOps<plan::InputOp>()) {
    sprun::Input &input = plan.inputs.emplace_back();
    input.name = op.getName();
    input.role = sprun::roleOfInput(input.name);
    input.is_causal = input.role == sprun::Role::Mask && !op.getBidirectional();
    input.shard = convertShard(op, buffers);
    input.limit = static_cast<int64_t>(op.getLimit().value_or(0));
    input.window = static_cast<int64_t>(op.getWindow().value_or(0));
    input.pad_token = op.getPadToken() ? op.getPadTokenAttr().getInt() : -1;
    input.is_optional = op.getFallback().has_value();
    input.needed_by = op.getNeededBy().value_or("");
    input.fallback = toF32(op.getFallbackAttr());
    input.padding = toF32(op.getPaddingAttr());
  }
  for (auto op : module.getOps<plan::ConstantOp>()) {
    ArrayRef<char> data = cast<DenseArrayAttr>(op.getData()).getRawData();
    plan.constants.emplace_back().view = convertView(op.getView(), buffers);
    plan.constants.back().data.assign(data.begin(), data.end());
  }
  LaunchesBesideCollectives sharing =
      CostModel(module, hardware).findLaunchesBesideCollectives();
  for (auto op : module.getOps<plan::ProgramOp>())
    plan.programs.push_back(
        convertProgram(op, plan.event_count, buffers, sharing));
  addGeneratedKernels(module, plan);
  addDeclarations(plan);
  return plan;
}

} // namespace spcc
