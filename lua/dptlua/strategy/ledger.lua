--- Rank 0's account of the workers: how far each has come. It is part of a checkpoint.
local options = require "dptlua.options"

---@class dpt.LedgerState
---@field layout string what the positions depend on
---@field positions integer[] each worker's steps
---@field samples integer in those
---@field staleness table<integer, integer> how many updates had each
---@field dropped integer stale updates
---@field algorithm string? the name of the one that the next field is of
---@field workers table<integer, dpt.WorkerState>? once they have all stopped

local ledger = {}

--- A worker's epoch.
---@param job dpt.StrategyJob
---@param worker integer
---@return integer steps
---@return integer samples
local function epoch_of(job, worker)
   local samples = job.layout:part(worker, job.samples)
   return (samples - 1) // (job.settings.batch * job.settings.grad_accum_steps) + 1, samples
end

--- On average, since updates come as they will.
---@param job dpt.StrategyJob
---@return integer
function ledger.samples_per_update(job)
   local settings, steps = job.strategy.settings, 0
   for worker = 1, settings.synchronous and 1 or job.layout.workers do
      steps = steps + epoch_of(job, worker)
   end
   return (job.samples - 1) // ((steps - 1) // settings.sync_every + 1) + 1
end

--- Makes a state fit the job. If it is new, or of other workers or batches, each worker starts from
--- the part of an epoch that the run has reached.
---@param state table
---@param job dpt.StrategyJob
---@param run dpt.Run
function ledger.open(state, job, run)
   local step_samples = job.settings.batch * job.settings.grad_accum_steps
   local layout = ("%d %d %d"):format(job.layout.workers, job.samples, step_samples)
   local name = job.strategy.algorithm.name
   state.workers = state.layout == layout and state.algorithm == name and state.workers or nil
   state.algorithm, state.staleness, state.dropped = name, state.staleness or {}, state.dropped or 0
   if state.layout == layout then
      return
   end
   state.layout, state.positions, state.samples = layout, {}, 0
   for worker = 1, job.layout.workers do
      local steps, samples = epoch_of(job, worker)
      local done = run.epoch and run.epoch.batches * steps // run.plan.batches or 0
      state.positions[worker] = #run.history * steps + done
      state.samples = state.samples
         + #run.history * samples
         + math.min(done * step_samples, samples)
   end
end

--- An update that rank 0 has made, or dropped.
---@class dpt.LedgerEntry
---@field reports dpt.WorkerReport[]
---@field step integer? unless it was dropped
---@field lr number?
---@field seconds number?

--- Enters an update.
---@param state dpt.LedgerState
---@param entry dpt.LedgerEntry
---@return integer samples
---@return table<string, number> means of what the workers logged, and of their staleness
function ledger.add(state, entry)
   local samples, means = 0, {}
   for _, report in ipairs(entry.reports) do
      state.positions[report.worker], samples = report.position, samples + report.samples
      if entry.step then
         local staleness = entry.step - 1 - report.clock
         state.staleness[staleness] = (state.staleness[staleness] or 0) + 1
         report.sums.staleness = staleness * report.samples
      else
         state.dropped = state.dropped + 1
      end
      for name, sum in pairs(report.sums) do
         means[name] = (means[name] or 0) + sum
      end
   end
   for name, sum in pairs(means) do
      means[name] = sum / samples
   end
   state.samples = state.samples + samples
   return samples, means
end

--- How many updates had a staleness of 0, 1, 2 and so on.
---@param state dpt.LedgerState
---@return integer[]
function ledger.staleness_counts(state)
   local seen, counts = options.sorted_keys(state.staleness), {}
   for staleness = 0, seen[#seen] or -1 do
      counts[staleness + 1] = state.staleness[staleness] or 0
   end
   return counts
end

return ledger
