--- Saving where a run stands, and going on from there.
local Epoch = require "dptlua.run.epoch"
local adjustments = require "dptlua.run.adjustments"
local checkpoint_file = require "dptlua.checkpoint.file"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local on_first_rank = require "dptlua.first_rank"
local paths = require "dptlua.paths"
local scope = require "dptlua.scope"
local store = require "dptlua.checkpoint.store"

local resume = {}

---@class dpt.CheckpointRequest
---@field keep? integer how many to keep; all by default
---@field best? boolean it also becomes best.h5

---@param run dpt.Run
---@return dpt.CheckpointContents
local function contents_of(run)
   return { model = run.model, optimizer = run.optimizer, facts = run.facts }
end

--- Rank 0 writes a checkpoint. The run is between updates, and its meter has been read.
---@param run dpt.Run
---@param request dpt.CheckpointRequest
function resume.save(run, request)
   if not run.journal then
      return
   end
   local _ <close> = scope.switch(core.set_excuse, "a checkpoint")
   local state = {
      step = run:step(),
      history = run.history,
      epoch = run.epoch and run.epoch:save(),
      plan = run.plan,
      results = run.results,
      confusion = run.confusion,
      facts = run.facts,
      stop_reason = run.stop_reason,
      seed = run.settings.seed,
      draws = { seed = core.current_seed(), tensors = core.tensors_drawn() },
      adjustments = { first = run.first, present = adjustments.of(run) },
      callbacks = run.hooks:states(),
   }
   store.save(run.journal:checkpoint_folder(), state.step, request, function(path)
      checkpoint_file.write(path, contents_of(run), state)
   end)
end

--- The file that `--resume` names, which may be the newest in a run's folder.
---@param path string
---@param warn fun(text: string)
---@return string
local function find_named(path, warn)
   if paths.is_folder(path) then
      local found = store.newest(path .. "/checkpoints", warn) or store.newest(path, warn)
      return found or errors.raise("cannot resume: there is no checkpoint in %s", path)
   end
   local is_whole, reason = core.hdf5_verify(path)
   if not is_whole then
      errors.raise("cannot resume: %s", reason)
   end
   return path
end

--- The checkpoint to go on from, if any. Nothing on disk changes unless it suits the run.
---@param run dpt.Run
---@param folder string? the run's own checkpoints
---@return dpt.core.Hdf5? file
---@return string? path
local function open_checkpoint(run, folder)
   local function warn(text)
      run.console:warn(text)
   end
   local own, damaged = nil, {}
   if folder then
      own, damaged = store.newest(folder, warn)
   end
   local path = run.settings.resume and find_named(run.settings.resume, warn) or own
   if own and not store.is_same_file(own, path or own) then
      local text = "%s has checkpoints of its own, which this run would replace; "
         .. "leave out --resume to go on from %s, or choose another --out"
      errors.raise(text, run.settings.out, own)
   end
   local file = path and checkpoint_file.open(path, contents_of(run))
   for _, bad in ipairs(damaged) do
      os.rename(bad, bad .. ".damaged")
   end
   return file, path
end

--- With another batch size or number of samples, the run goes on from the same part of its epoch.
---@param run dpt.Run
---@param saved dpt.Plan
local function convert_position(run, saved)
   local plan, epoch = run.plan, run.epoch
   if saved.batch == plan.batch and saved.samples == plan.samples and saved.group == plan.group then
      return
   end
   local steps = 0
   if epoch then
      local done = math.min(epoch.batches * saved.batch, saved.samples) * plan.samples
      local is_done = done == saved.samples * plan.samples
      steps = is_done and plan.steps or done // (saved.samples * plan.batch * plan.group)
      epoch.batches = math.min(steps * plan.group, plan.batches)
   end
   run.optimizer.steps = #run.history * plan.steps + steps
   run.console:line(
      "The checkpoint had %d samples in steps of %d, and this run has %d in steps of %d; "
         .. "it goes on from the same part of the epoch",
      saved.samples,
      saved.batch * saved.group,
      plan.samples,
      plan.batch * plan.group
   )
end

---@param run dpt.Run
---@param state table
local function adopt(run, state)
   run.history, run.results, run.confusion = state.history, state.results, state.confusion
   run.epoch, run.facts = state.epoch and Epoch.restore(state.epoch), state.facts
   -- Naming a checkpoint is the way to train on after an early stop.
   run.stop_reason = not run.settings.resume and state.stop_reason or nil
   local place = run.epoch and ("in epoch %d"):format(run.epoch.number)
      or ("after epoch %d"):format(#run.history)
   run.console:line("Resuming from %s, at step %d, %s", run.resumed_from, state.step, place)
   if run.stop_reason then
      run.console:line("It had stopped, since %s; give --resume to train on", run.stop_reason)
   end
   if state.seed ~= run.settings.seed then
      run.console:line("Keeping the checkpoint's seed, %d", state.seed)
      run.settings.seed = state.seed
   end
   -- A script may have seeded each rank differently; only rank 0's seed was saved.
   local seed, drawn = core.current_seed(), core.tensors_drawn()
   if dist.allreduce(seed == dist.broadcast(seed) and 0 or 1) == 0 then
      core.seed(state.draws.seed)
      core.tensors_drawn(drawn)
   end
   run.reentry, run.saved_step =
      { state = state, rate_factor = run.optimizer.rate_factor }, state.step
   adjustments.restore(run, state.adjustments)
   convert_position(run, state.plan)
   run.step_offset = state.step - run.optimizer.steps
   run.hooks:restore(state.callbacks)
end

--- Starts the schedule, the data's order and the count of steps where some epochs would leave them.
---@param run dpt.Run
---@param count integer
function resume.skip_epochs(run, count)
   if count >= run.settings.epochs then
      local text = "initial_epoch (%d) leaves none of the %d epochs, which include those done"
      errors.raise(text, count, run.settings.epochs)
   end
   for epoch = 1, count do
      run.history[epoch] = { epoch = epoch, step = epoch * run.plan.steps }
   end
   run.optimizer.steps = count * run.plan.steps
   run.saved_step = run:step()
end

--- A resumed script runs again up to the loop in which it stopped. What it has drawn or adjusted on
--- the way is in the checkpoint already, and must not count twice.
---@param run dpt.Run
---@param loop "epochs"|"batches" that it is entering
function resume.reenter(run, loop)
   local reentry = run.reentry
   if not reentry then
      return
   end
   core.tensors_drawn(reentry.state.draws.tensors)
   if loop == "batches" then
      adjustments.restore(run, reentry.state.adjustments)
      run.optimizer.rate_factor = reentry.rate_factor
   end
   run.reentry = loop == "epochs" and run.epoch and run.epoch.is_resumed and reentry or nil
end

--- The folders of this process's finished runs.
---@type table<string, true>
local finished = {}

---@param run dpt.Run
function resume.note_finished(run)
   finished[run.folder or ""] = true
end

--- Collective. Goes on from a checkpoint, if there is one. Only rank 0 needs to see it.
---@param run dpt.Run
---@param folder string? the run's own checkpoints, on rank 0
function resume.restore(run, folder)
   local file
   run.resumed_from = on_first_rank("looking for a checkpoint", function()
      local path
      file, path = open_checkpoint(run, folder)
      return path
   end)
   local _ <close> = file
   if run.resumed_from then
      adopt(run, checkpoint_file.restore(file, contents_of(run)))
   end
   local is_done = #run.history >= run.settings.epochs or run.stop_reason and not run.epoch
   if is_done and finished[run.folder] then
      local text = "this script has just finished a run in %s, leaving this one nothing to do; "
         .. "give each an out of its own, or this one more epochs"
      errors.raise(text, run.folder)
   end
end

return resume
