--- Stopping on a signal. Whichever rank catches it, all learn of it at the same step.
local core = require "dptlua.core"

local preemption = {}

local EXIT_PREEMPTED = 75
local SIGNALS = { "SIGUSR1", "SIGTERM", "SIGINT" }

--- Catches the signals until the result is closed, or is collected with a run that nobody closed.
---@return table
local function hold_signals()
   core.catch_signals(true)
   local is_held = true
   local function close()
      if is_held then
         is_held = false
         core.catch_signals(false)
      end
   end
   return setmetatable({ close = close }, { __close = close, __gc = close })
end

--- Catches the signals until the result is closed. A run that saves nothing has no use for them,
--- and in the REPL Ctrl-C only interrupts.
---@param settings dpt.RunSettings
---@return table?
function preemption.catch(settings)
   if
      settings.no_checkpoint
      or settings.dry_run
      or not settings.signals
      or core.is_interactive()
   then
      return nil
   end
   return hold_signals()
end

--- Describes the signal that this rank has caught, if any.
---@param rank integer in the whole job
---@return string?
function preemption.own(rank)
   return core.caught_signal() and ("%s on rank %d"):format(core.caught_signal(), rank)
end

--- Collective.
---@param run dpt.Run
---@return string? signal that any rank has caught
function preemption.find(run)
   local code = 0
   for index, name in ipairs(SIGNALS) do
      code = name == core.caught_signal() and index or code
   end
   for position, found in ipairs(core.gather_number("the search for a signal", code)) do
      if found > 0 then
         local rank = position - 1 + (run.role.first_rank or 0)
         return SIGNALS[found]
            .. (core.is_whole_job() and core.size() == 1 and "" or " on rank " .. rank)
      end
   end
end

--- Collective. Sets `run.signal` if there is one. The message that tells carries a count too, to
--- spare the caller its own.
---@param run dpt.Run
---@param count integer
---@return integer sum of the counts
function preemption.poll(run, count)
   local sums = { count, run.signals and core.caught_signal() and 1 or 0 }
   core.sum_numbers("the timing of the next report", sums)
   run.signal = run.signal or sums[2] > 0 and preemption.find(run) or nil
   return math.tointeger(sums[1]) --[[@as integer]]
end

--- Collective. The launcher kills all ranks when one exits, so none does before rank 0 has saved.
--- A host program gets an error instead, and its handlers back.
---@param run dpt.Run?
---@param signal string? for rank 0 to tell of
function preemption.exit(run, signal)
   local _ <close> = hold_signals() -- a second signal must not change the status
   if run then
      local text = "Stopped by %s at step %d; the same command with --out %s goes on from there"
      if signal then
         run.console:warn(text:format(signal, run:step(), run.folder))
      end
      run:close()
   end
   core.barrier "the stop for a signal"
   if core.is_hosted() then
      core.forget_signal()
      error(("the run was stopped by %s, and has a checkpoint"):format(signal or "a signal"), 0)
   end
   os.exit(EXIT_PREEMPTED)
end

return preemption
