#include "agent/tuning/transaction.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "agent/tuning/boot.h"

namespace berth::agent {
namespace {

using tuning::Need;

// Has the programs that do not watch their configuration read `changed` again.
Result<> Reload(const System& system, const std::vector<Knob>& changed) {
  const auto any_under = [&](std::string_view folder) {
    return std::ranges::any_of(changed, [&](const Knob& knob) { return knob.name.starts_with(folder); });
  };
  std::vector<Words> commands;
  if (any_under(kGrubDropIn)) commands.push_back({"update-grub"});
  if (system.RunsSystemd() && any_under("/etc/systemd/system/")) commands.push_back({"systemctl", "daemon-reload"});
  if (system.RunsSystemd() && any_under("/etc/systemd/system/irqbalance.service.d/")) {
    commands.push_back({"systemctl", "try-restart", "irqbalance.service"});
  }
  for (const Words& command : commands) {
    if (const Result<std::string> run = system.Run(command); !run) return std::unexpected(run.error());
  }
  return {};
}

class Transaction {
 public:
  Transaction(const System& system, UndoRecord& record) : system_(system), record_(record), before_(record) {}

  Result<Changes> Run(const std::vector<Item>& items) {
    Result<> going = NoteOriginals(items);
    if (going) going = RestoreUnwanted(items);
    for (const Item& item : items) {
      if (going) going = Set(item);
    }
    if (going) going = ReloadChanged();
    if (!going) return Fail(going.error().message + RollBack());
    std::erase_if(record_.entries, [&](const UndoRecord::Entry& entry) { return restored_.contains(entry.knob); });
    record_.unfinished = false;
    return std::move(changes_);
  }

 private:
  Result<> NoteOriginals(const std::vector<Item>& items) {
    for (size_t i = 0; i < record_.entries.size(); ++i) places_[record_.entries[i].knob] = i;
    NoteFolders(system_.host, RecordPath(system_.host), record_);
    for (const Item& item : items) {
      if (item.knob.kind == Knob::Kind::kFile) NoteFolders(system_.host, item.knob.name, record_);
      if (places_.contains(item.knob)) continue;
      const Result<KnobValue> original = ReadKnob(system_, item.knob);
      if (!original) {
        if (Result<> excused = Excuse(item, original.error(), Need::kIfPresent); !excused) return excused;
        continue;
      }
      places_[item.knob] = record_.entries.size();
      record_.entries.push_back({.knob = item.knob, .original = *original, .fleeting = item.fleeting});
    }
    return {};
  }

  // Passes over an item that cannot be set, if it is needed no more than `most`.
  Result<> Excuse(const Item& item, const Error& error, Need most) {
    if (item.need < most) return std::unexpected(error);
    (item.need == Need::kByNextBoot ? changes_.postponed : changes_.skipped).push_back(error.message);
    return {};
  }

  Result<> RestoreUnwanted(const std::vector<Item>& items) {
    std::set<Knob> wanted;
    for (const Item& item : items) wanted.insert(item.knob);
    std::vector<UndoRecord::Entry> entries(before_.entries.rbegin(), before_.entries.rend());
    // A CPU must be back before its files are.
    std::ranges::stable_partition(entries,
                                  [](const UndoRecord::Entry& entry) { return entry.knob.name.ends_with("/online"); });
    for (const UndoRecord::Entry& entry : entries) {
      if (wanted.contains(entry.knob)) continue;
      const Result<KnobValue> current = ReadKnob(system_, entry.knob);
      if (!current && entry.knob.kind == Knob::Kind::kFile) return std::unexpected(current.error());
      // Its CPU may be off for now.
      if (!current && !entry.fleeting && !items.empty()) continue;
      restored_.insert(entry.knob);
      if (!current || *current == entry.original) continue;
      if (Result<> begun = Begin(); !begun) return begun;
      Result<> written = Write({.knob = entry.knob, .from = *current, .to = entry.original});
      if (written || entry.fleeting || entry.refused) continue;
      // Booted with the profile's arguments, a kernel may lack what it had, such as a governor. The next boot has it.
      if (!entry.outlived) return written;
      changes_.skipped.push_back(written.error().message);
    }
    return {};
  }

  Result<> Set(const Item& item) {
    const size_t* place = Find(places_, item.knob);
    if (place == nullptr) return {};
    const Result<KnobValue> current = ReadKnob(system_, item.knob);
    if (!current) return Excuse(item, current.error(), Need::kIfPresent);
    bool& refused = record_.entries[*place].refused;
    refused = refused && !item.MetBy(*current);
    if (item.MetBy(*current)) return {};
    if (Result<> begun = Begin(); !begun) return begun;
    const bool again = *place < before_.entries.size() && !refused;
    Result<> written = Write({.knob = item.knob, .from = *current, .to = item.value, .again = again});
    if (written && item.knob.kind == Knob::Kind::kKernelFile) written = Verify(item, *current);
    refused = !written;
    return written ? written : Excuse(item, written.error(), Need::kIfAccepted);
  }

  // The kernel takes some values only in part, and says nothing.
  Result<> Verify(const Item& item, const KnobValue& earlier) {
    const KnobValue now = ReadKnob(system_, item.knob).value_or(KnobValue());
    if (item.MetBy(now)) return {};
    changes_.made.back().to = now;
    if (now == earlier) changes_.made.pop_back();
    return Fail(
        fmt::format("{} is {} after writing {}", item.knob.Describe(), now.value_or("unreadable"), *item.value));
  }

  Result<> Begin() {
    if (begun_) return {};
    record_.unfinished = true;
    Result<> saved = SaveRecord(system_.host, record_);
    begun_ = saved.has_value();
    return saved;
  }

  Result<> Write(Changes::Change change) {
    Result<> written = WriteKnob(system_, change.knob, change.to);
    if (written) changes_.made.push_back(std::move(change));
    return written;
  }

  [[nodiscard]] Result<> ReloadChanged() const {
    std::vector<Knob> changed;
    changed.reserve(changes_.made.size());
    for (const Changes::Change& change : changes_.made) changed.push_back(change.knob);
    // Nothing tells how far an interrupted run had come.
    for (const UndoRecord::Entry& entry : before_.entries) {
      if (before_.unfinished) changed.push_back(entry.knob);
    }
    return Reload(system_, changed);
  }

  // Returns the end of the failure's message.
  std::string RollBack() {
    std::string stuck;
    for (const Changes::Change& change : changes_.made | std::views::reverse) {
      const Result<> undone = WriteKnob(system_, change.knob, change.from);
      if (!undone && stuck.empty()) stuck = undone.error().message;
    }
    // The record then stays unfinished, with every original, for the next run.
    if (!stuck.empty()) return "; undoing the earlier changes failed too: " + stuck;
    // If reloading is what failed, it will fail again, and has then changed nothing either time.
    (void)ReloadChanged();
    before_.folders = record_.folders;
    record_ = before_;
    return "; the node was left as it was";
  }

  const System& system_;
  UndoRecord& record_;
  UndoRecord before_;
  // Of each knob in the record's entries.
  std::map<Knob, size_t> places_;
  std::set<Knob> restored_;
  Changes changes_;
  bool begun_ = false;
};

}  // namespace

std::string Changes::Change::Describe() const {
  if (knob.kind == Knob::Kind::kFile) return fmt::format("{}: {}", knob.name, to ? "written" : "removed");
  const auto shown = [](const KnobValue& value) { return value.value_or("").empty() ? "nothing" : *value; };
  return fmt::format("{}: {} -> {}", knob.Describe(), shown(from), shown(to));
}

Result<Changes> Converge(const System& system, const std::vector<Item>& items, UndoRecord& record) {
  return Transaction(system, record).Run(items);
}

}  // namespace berth::agent
