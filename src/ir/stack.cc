#include "ir/stack.h"

#include <fmt/format.h>
#include <pthread.h>

#include <exception>
#include <system_error>

#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

/// Address space: only the pages that are touched take memory.
constexpr std::size_t kStackBytes = std::size_t{512} << 20U;
constexpr int kDeepestOnLargeStack = 100 * kMaxWrittenDepth;

thread_local bool is_on_large_stack = false;

struct Job {
  const std::function<void()>& work;
  std::exception_ptr failure;
};

void* run_job(void* argument) {
  Job& job = *static_cast<Job*>(argument);
  is_on_large_stack = true;
  try {
    job.work();
  } catch (...) {
    job.failure = std::current_exception();
  }
  return nullptr;
}

}  // namespace

void on_large_stack(const std::function<void()>& work) {
  if (is_on_large_stack) {
    work();
    return;
  }
  // std::thread cannot choose the size of its stack.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  Job job{work, nullptr};
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, run_job, &job);
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    throw DeviceError(fmt::format(
        "The host could not start a thread with {} MiB of stack: {}. Raise the process's limits "
        "on threads and address space.",
        kStackBytes >> 20U, std::generic_category().message(status)));
  }
  pthread_join(thread, nullptr);
  if (job.failure) std::rethrow_exception(job.failure);
}

int deepest_expression() { return is_on_large_stack ? kDeepestOnLargeStack : 2 * kMaxWrittenDepth; }

}  // namespace lanewise::ir
