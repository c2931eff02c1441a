--- The inner loop of a run: batches, grouped into steps, and what falls due after each step.
local Console = require "dptlua.run.console"
local accumulation = require "dptlua.optim.accumulation"
local core = require "dptlua.core"
local preemption = require "dptlua.run.preemption"
local replicas = require "dptlua.run.replicas"
local resume = require "dptlua.run.resume"
local scope = require "dptlua.scope"

local batches = {}

local SECONDS_BETWEEN_READS, MAX_STEPS_BETWEEN_READS = 0.25, 100

--- The fields of a record that the run fills in itself.
batches.OWN_FIELDS =
   { step = true, epoch = true, lr = true, images_per_second = true, epoch_seconds = true }

--- How an epoch is divided.
---@class dpt.Plan
---@field samples integer
---@field batch integer samples in a batch, over all ranks
---@field batches integer
---@field group integer batches in a step
---@field steps integer

--- Whether --steps or a dry run has ended the training, in a way that a later run may go on from.
---@param run dpt.Run
---@return boolean
function batches.is_paused(run)
   return run.settings.dry_run or run:step() >= (run.settings.steps or math.huge)
end

--- Reads what was logged, and reports it. Rank 0 times the next read, which all must make together.
---@param run dpt.Run
function batches.report(run)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   local plan = run.plan
   run.health:review()
   local records = epoch.meter:collect(run.settings.on_nan == "skip")
   for _, record in ipairs(records) do
      if run.journal then
         run.journal:add_step(record)
      end
      if run.settings.verbose then
         local text = Console.metrics(record, batches.OWN_FIELDS)
         run.console:line("Step %d  lr %.3g  %s", record.step, record.lr, text)
      end
      run.hooks:call("on_log", run, record)
   end
   local done = (epoch.batches + plan.group - 1) // plan.group
   local steps_left = math.max((run.settings.steps or math.maxinteger) - run:step(), 0)
   run.console:progress {
      title = ("Epoch %d/%d"):format(epoch.number, run.settings.epochs),
      done = done,
      total = done + math.min(plan.steps - done, steps_left),
      metrics = epoch.meter:means(),
      throughput = run.throughput,
   }
   local steps = SECONDS_BETWEEN_READS / run.throughput:seconds_per_step()
   steps = core.rank() == 0 and math.ceil(math.min(steps, MAX_STEPS_BETWEEN_READS)) or 0
   run.steps_until_read = preemption.poll(run, steps)
end

--- Writes the checkpoint that was asked for, if one was.
---@param run dpt.Run
function batches.save_if_asked(run)
   if run.request then
      local _ <close> = run.timeline:span "checkpoint"
      local _ <close> = run.split:pause()
      if run.epoch then
         batches.report(run)
      end
      replicas.check(run)
      local request = run.request --[[@as dpt.CheckpointRequest]]
      run.request, run.saved_step = nil, run:step()
      resume.save(run, request)
   end
end

--- Collective. If the ranks know of a signal, and are between updates, saves and ends the process.
---@param run dpt.Run
function batches.obey_signal(run)
   if run.signal and not (run.in_batch or run.record) then
      run.request = run.request or run:step() > run.saved_step and {} or nil
      batches.save_if_asked(run)
      preemption.exit(run, run.signal)
   end
end

--- Counts the batch in hand, and returns whether it ends a step.
---@param run dpt.Run
---@return boolean
local function count_batch(run)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   epoch.batches, run.in_batch = epoch.batches + 1, false
   run.step_images = run.step_images + select(2, core.share())
   return epoch.batches % run.plan.group == 0 or epoch.batches == run.plan.batches
end

---@param run dpt.Run
---@param record table
---@param images integer
---@param seconds number
local function count_time(run, record, images, seconds)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   run.throughput:add(images, seconds)
   epoch.images, epoch.step_seconds = epoch.images + images, epoch.step_seconds + seconds
   record.images_per_second = images / seconds
end

---@param run dpt.Run
local function time_step(run)
   local now = core.clock()
   count_time(run, run.record, run.step_images, now - run.step_began)
   run.health:note(run.record.step)
   run.step_began, run.record = now, nil
end

--- Does what has fallen due after a step: a checkpoint, or a report.
---@param run dpt.Run
function batches.follow_step(run)
   run.steps_until_read = run.steps_until_read - 1
   if run.request then
      batches.save_if_asked(run)
      run.step_began = core.clock()
   elseif run.steps_until_read <= 0 then
      batches.report(run)
   end
end

---@param run dpt.Run
local function end_step(run)
   -- A card lags behind, so the clock waits for it where timing starts and stops.
   local is_last = batches.is_paused(run) or run.epoch.batches == run.plan.batches
   if run.throughput.steps == 0 or is_last then
      core.synchronize()
   end
   time_step(run)
   run.hooks:call("on_step_end", run, run:step())
   replicas.check_if_due(run)
   batches.follow_step(run)
   if not batches.is_paused(run) then
      batches.obey_signal(run)
   end
end

--- Announces a step that a master has made from its workers' batches. The plan only estimates how
--- many there are in an epoch, so the schedule stands still for any beyond it.
---@param run dpt.Run
---@param made { step: integer, lr: number, seconds: number }
---@param samples integer
---@param means table<string, number>
function batches.add_step(run, made, samples, means)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   local record = { step = made.step, epoch = epoch.number, lr = made.lr }
   epoch.meter:begin_batch(record, samples)
   for name, mean in pairs(means) do
      epoch.meter:add(name, mean)
   end
   if epoch.batches == run.plan.batches then
      run.optimizer.steps, run.step_offset = run.optimizer.steps - 1, run.step_offset + 1
   end
   epoch.batches, epoch.lr = math.min(epoch.batches + 1, run.plan.batches), made.lr
   count_time(run, record, samples, made.seconds)
   run.hooks:call("on_step_end", run, made.step)
end

--- Collective. Announces the step at which a loop was left.
---@param run dpt.Run
function batches.settle(run)
   if run.owes_step_end then
      run.owes_step_end = false
      run.hooks:call("on_step_end", run, run:step())
   end
end

--- Moves the schedule past what a loop has left undone of an epoch.
---@param run dpt.Run
function batches.skip_rest(run)
   local skipped = run.plan.steps - (run.epoch.batches + run.plan.group - 1) // run.plan.group
   run.optimizer.steps, run.step_offset = run.optimizer.steps + skipped, run.step_offset - skipped
end

---@param run dpt.Run
local function begin_batch(run)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   local plan = run.plan
   if not run.record then
      epoch.lr, run.step_images = run.optimizer:rate(), 0
      run.record = { step = run:step() + 1, epoch = epoch.number, lr = epoch.lr }
   end
   run.in_batch = true
   epoch.meter:begin_batch(run.record)
   if plan.group > 1 then
      local first = epoch.batches // plan.group * plan.group
      local last = math.min(first + plan.group, plan.batches)
      local samples = math.min(last * plan.batch, plan.samples) - first * plan.batch
      accumulation.set(run.optimizer, select(2, core.share()) / samples, epoch.batches + 1 == last)
   end
end

--- The values of a generic `for` over what is left of the epoch's batches.
---@param run dpt.Run
---@return fun(): dpt.Tensor?, dpt.Tensor?
---@return nil, nil, table
function batches.iterate(run)
   local epoch = run.epoch --[[@as dpt.Epoch]]
   local next_batch, pass
   if epoch.batches < run.plan.batches then
      local loop = table.pack(run.loader:epoch(epoch.number, epoch.batches + 1))
      next_batch, pass = loop[1], loop[4]
   end
   run.step_began = core.clock()
   run.split:set_running(true)
   local function advance()
      if run.in_batch and count_batch(run) then
         end_step(run)
      end
      epoch.is_used_up = epoch.batches == run.plan.batches
      if epoch.is_used_up or not run.record and (run.stop_reason or batches.is_paused(run)) then
         return nil
      end
      run.timeline:step(run.record and run.record.step or run:step() + 1)
      local asked = core.clock()
      local x, y = next_batch()
      run.split:add_data(core.clock() - asked)
      begin_batch(run)
      return x, y
   end
   -- An error may be passing through, so nothing here is collective.
   local function leave()
      local _ <close> = pass
      run.split:set_running(false)
      accumulation.set(run.optimizer, nil)
      if run.in_batch and run.epoch and not count_batch(run) then
         run.optimizer:clear() -- the step was left half made
      end
      if run.record and run.epoch then
         time_step(run)
         run.owes_step_end = true
      end
      run.console:clear()
   end
   return advance, nil, nil, scope.on_exit(leave)
end

return batches
