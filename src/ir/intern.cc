#include "ir/intern.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "ir/definition.h"
#include "ir/stack.h"
#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 32U);
}

std::uint64_t mix(std::uint64_t hash, std::string_view text) {
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

std::uint64_t structural_hash(const Node& node) {
  const DType type = node.type;
  std::uint64_t hash = mix(1, static_cast<std::uint64_t>(node.op));
  hash = mix(mix(hash, type.bits()), type.lanes());
  hash = mix(hash, type.is_float() ? type.format().bias : (type.is_signed_integer() ? -1 : -2));
  hash = mix(hash, node.immediate);
  for (const Expr& operand : node.operands) hash = mix(hash, operand->hash);
  if (node.variable) hash = mix(hash, node.variable->name);
  if (node.tensor.defined()) hash = mix(hash, node.tensor->name);
  if (node.function) hash = mix(hash, node.function->name);
  return hash;
}

/// Many variables share a name, so the structural hash alone would crowd a few buckets.
std::uint64_t table_key(const Node& node) {
  const std::hash<const void*> address;
  std::uint64_t key = mix(node.hash, address(node.tensor.get()));
  key = mix(key, address(node.variable.get()));
  for (const Expr& operand : node.operands) key = mix(key, address(operand.get()));
  return key;
}

bool equal(const Node& a, const Node& b) {
  return a.op == b.op && a.type == b.type && a.immediate == b.immediate &&
         a.variable == b.variable && a.tensor.get() == b.tensor.get() && a.function == b.function &&
         std::ranges::equal(a.operands, b.operands, same);
}

/// A node, and its place in a chain of the table.
struct Entry : std::enable_shared_from_this<Entry> {
  Entry(Node node, std::uint64_t key) : node(std::move(node)), key(key) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  Node node;
  std::uint64_t key;
  Entry* next = nullptr;
};

class Table {
 public:
  /// Never freed, because expressions in static storage die at any time during exit.
  static Table& instance() {
    static auto* const table = new Table;
    return *table;
  }

  std::shared_ptr<Entry> find_or_add(Node& node) {
    const std::uint64_t key = table_key(node);
    const std::scoped_lock lock(mutex_);
    for (Entry* entry = bucket(key); entry != nullptr; entry = entry->next) {
      if (entry->key != key || !equal(entry->node, node)) continue;
      // An entry that another thread is about to remove has no owner left.
      if (std::shared_ptr<Entry> alive = entry->weak_from_this().lock()) return alive;
    }
    if (size_ == buckets_.size()) grow();
    auto entry = std::make_shared<Entry>(std::move(node), key);
    link(entry.get());
    ++size_;
    return entry;
  }

  void remove(const Entry* entry) {
    const std::scoped_lock lock(mutex_);
    Entry** place = &bucket(entry->key);
    while (*place != entry) place = &(*place)->next;
    *place = entry->next;
    --size_;
  }

 private:
  Entry*& bucket(std::uint64_t key) { return buckets_[key & (buckets_.size() - 1)]; }
  void link(Entry* entry) { entry->next = std::exchange(bucket(entry->key), entry); }

  void grow() {
    for (Entry* entry : std::exchange(buckets_, std::vector<Entry*>(2 * buckets_.size()))) {
      while (entry != nullptr) link(std::exchange(entry, entry->next));
    }
  }

  std::mutex mutex_;
  std::vector<Entry*> buckets_ = std::vector<Entry*>(4096);
  std::size_t size_ = 0;
};

Entry::~Entry() {
  Table::instance().remove(this);
  release(node);
}

}  // namespace

Expr intern(Node node) {
  for (const Expr& operand : node.operands) node.depth = std::max(node.depth, operand->depth + 1);
  if (node.depth > deepest_expression()) {
    throw DefinitionError(
        fmt::format("An expression nests more than {} operations deep. Use a reduction in place "
                    "of a long chain, or split it among stages.",
                    kMaxWrittenDepth));
  }
  node.hash = structural_hash(node);
  std::shared_ptr<Entry> entry = Table::instance().find_or_add(node);
  const Node* interned = &entry->node;
  return Expr(std::shared_ptr<const Node>(std::move(entry), interned));
}

}  // namespace lanewise::ir
