#include "runtime/cuda/graph.h"

#include <exception>
#include <set>

namespace lanewise::runtime::cuda {

Owned<CUgraphExec> capture(const Context& context, const std::function<void(Stream)>& queue) {
  const Driver& cu = context.cu;
  const CurrentContext current(context);
  const RelaxedCapture relaxed(cu);
  CUstream stream = nullptr;
  cu.check(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  const Owned<CUstream> owned_stream = own(stream, cu.cuStreamDestroy);

  cu.check(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "record calls");
  std::exception_ptr failure;
  try {
    queue(Stream{stream});
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = cu.cuStreamEndCapture(stream, &graph);
  const Owned<CUgraph> owned_graph = own(graph, cu.cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  cu.check(ended, "record calls");

  CUgraphExec executable = nullptr;
  cu.check(cu.cuGraphInstantiate(&executable, graph, 0), "prepare a recording");
  return own(executable, [&cu](CUgraphExec last) {
    const RelaxedCapture dropping(cu);  // Someone else's capture may be under way.
    cu.cuGraphExecDestroy(last);
  });
}

std::vector<Buffer*> buffers_of(std::span<const Step> steps) {
  std::set<Buffer*> buffers;
  for (const Step& step : steps) {
    if (const auto* zero = std::get_if<ZeroStep>(&step)) {
      buffers.insert(zero->buffer);
    } else if (const auto* copy = std::get_if<CopyStep>(&step)) {
      buffers.insert({copy->from, copy->to});
    } else {
      const std::vector<Buffer*>& bound = std::get<LaunchStep>(step).dispatch.buffers;
      buffers.insert(bound.begin(), bound.end());
    }
  }
  return {buffers.begin(), buffers.end()};
}

}  // namespace lanewise::runtime::cuda
