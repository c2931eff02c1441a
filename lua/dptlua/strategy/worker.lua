--- A worker: an ordinary run in a team of its own, over its part of the data, that contacts its
--- master between steps. Its first rank does the talking, and the others follow.
local Arrays = require "dptlua.strategy.arrays"
local Dataset = require "dptlua.data.dataset"
local Epoch = require "dptlua.run.epoch"
local Usage = require "dptlua.strategy.usage"
local batches = require "dptlua.run.batches"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local messages = require "dptlua.messages"
local options = require "dptlua.options"
local preemption = require "dptlua.run.preemption"
local protocol = require "dptlua.strategy.protocol"
local start_run = require "dptlua.run"

--- Workers draw differently, and the first as a run without a strategy would.
local SEED_STRIDE = 1 << 32

--- All that a worker needs to go on as if it had not stopped.
---@class dpt.WorkerState
---@field weights dpt.Tensor? unless they are the master's
---@field statistics dpt.Tensor?
---@field rule string its optimizer's, as are the next two
---@field updates integer
---@field slots table<string, dpt.Tensor>
---@field algorithm table

--- The first fields and the first four methods are for algorithms.
---@class dpt.Worker
---@field weights dpt.Tensor flat and on the CPU; what `contact` leaves in it is trained on
---@field previous dpt.Tensor those that the last contact left
---@field state table plain data, kept in checkpoints
---@field workers integer how many there are
---
---@field run dpt.Run
---@field package job dpt.StrategyJob
---@field package master integer
---@field package arrays dpt.FlatArrays
---@field package difference dpt.Tensor?
---@field package clock integer
---@field package report dpt.WorkerReport? of the steps since the last update
---@field package step_samples integer[] of each of those, by step
---@field package answer dpt.Answer? to this contact's update
local Worker = { __name = "worker" }
Worker.__index = Worker

--- `previous - weights`, in a tensor that the next contact will use again.
---@return dpt.Tensor
function Worker:change()
   self.difference = self.difference and self.difference:assign(self.previous) or self.previous * 1
   return core.add_scaled(self.difference, -1, self.weights)
end

--- The master's weights.
---@return dpt.Tensor
function Worker:fetch()
   local answer = protocol.ask(self.master, { kind = "fetch", wants_weights = true })
   return answer.weights --[[@as dpt.Tensor]]
end

---@param worker dpt.Worker
---@param what string
---@param update any
---@param wants_weights boolean
local function submit(worker, what, update, wants_weights)
   local wanted = core.describe(worker.weights)
   if worker.answer then
      errors.raise("%s: a contact sends one update, and this one has done so", what)
   elseif core.describe(update) ~= wanted then
      errors.raise("%s takes %s, as the weights are, not %s", what, wanted, core.describe(update))
   end
   worker.answer = protocol.ask(worker.master, {
      kind = "update",
      wants_weights = wants_weights,
      clock = worker.clock,
      reports = { worker.report },
      mean = update:to("cpu"):to "f32",
      statistics = worker.arrays.statistics,
   })
end

--- Gives the master an update, and waits until it has been taken.
---@param update dpt.Tensor
function Worker:send(update)
   submit(self, "worker:send", update, false)
end

--- Gives the master an update, and returns the master's weights.
---@param update dpt.Tensor
---@return dpt.Tensor
function Worker:exchange(update)
   submit(self, "worker:exchange", update, true)
   return self.answer.weights --[[@as dpt.Tensor]]
end

--- Collective in the team. Runs the algorithm on its first rank, and gives the others the outcome.
---@param worker dpt.Worker
---@return dpt.Answer
local function consult(worker)
   local algorithm, statistics = worker.job.strategy.algorithm, worker.arrays.statistics
   if statistics and dist.size() > 1 then
      statistics:assign(dist.allreduce(statistics, "mean"))
   end
   if dist.rank() == 0 then
      worker.answer = nil
      algorithm.contact(worker)
      if not worker.answer then
         errors.raise("%s: a contact must call worker:send or worker:exchange", algorithm.name)
      end
   end
   local answer = worker.answer or { clock = 0, rate_factor = 0 }
   if dist.size() > 1 then
      local weights <close> = dist.broadcast(worker.weights)
      worker.weights:assign(weights)
      local told = { answer.stop and 1 or 0, answer.lr or -1, answer.rate_factor }
      told = dist.rank() == 0 and told or { 0, 0, 0 }
      core.sum_numbers("the master's answer", told)
      answer.stop, answer.rate_factor = told[1] == 1, told[3]
      answer.lr = told[2] >= 0 and told[2] or nil
   end
   return answer
end

--- Follows what callbacks have done to the rate of the run's optimizer, if that is the workers'.
---@param worker dpt.Worker
---@param rates { lr: number?, rate_factor: number }
local function follow_rate(worker, rates)
   local optimizer = worker.run.optimizer
   if not worker.job.strategy.algorithm.worker_optimizer then
      optimizer.lr, optimizer.rate_factor = rates.lr or optimizer.lr, rates.rate_factor
   end
end

---@param worker dpt.Worker
local function contact(worker)
   local run = worker.run
   batches.report(run)
   worker.report.signal = preemption.find(run)
   worker.arrays:read()
   local answer = consult(worker)
   worker.arrays:write()
   worker.previous:assign(worker.weights)
   worker.clock, worker.report, worker.step_samples = answer.clock, nil, {}
   follow_rate(worker, answer)
   run.stop_reason = answer.stop and "its master has stopped" or nil
end

---@param worker dpt.Worker
---@return dpt.Callback
local function callback_of(worker)
   local steps_since = 0
   local function on_step_end(run, step)
      core.note_progress() -- contacts may be further apart than a stall is long
      worker.report = worker.report
         or { worker = worker.job.layout.worker, clock = worker.clock, samples = 0, sums = {} }
      worker.report.position, worker.step_samples[step] = step, run.step_images
      worker.report.samples, steps_since = worker.report.samples + run.step_images, steps_since + 1
      local is_last = step == run.settings.epochs * run.plan.steps
      if steps_since == worker.job.strategy.settings.sync_every or is_last then
         steps_since = 0
         contact(worker)
      end
   end
   local function on_log(_, record)
      local sums = worker.report.sums
      for name, value in pairs(record) do
         local is_skipped = worker.run.settings.on_nan == "skip" and not options.is_finite(value)
         if not (batches.OWN_FIELDS[name] or is_skipped) then
            sums[name] = (sums[name] or 0) + value * worker.step_samples[record.step]
         end
      end
   end
   return { on_step_end = on_step_end, on_log = on_log }
end

--- In the worker's team.
---@param job dpt.StrategyJob
---@param opening dpt.Opening
---@return dpt.Worker
function Worker.start(job, opening)
   local layout, settings, number = job.layout, job.settings, job.layout.worker --[[@as integer]]
   local worker = setmetatable({
      job = job,
      master = layout:master_of(number),
      workers = layout.workers,
      clock = opening.clock,
      state = {},
      step_samples = {},
   }, Worker)
   local count, first = layout:part(number, #job.options.train)
   local usage = job.strategy.settings.monitor and Usage.callback() or nil
   worker.run = start_run({
      model = job.options.model,
      optimizer = job.strategy.algorithm.worker_optimizer or job.options.optimizer,
      train = Dataset.part(job.options.train, count, first, number, layout.workers),
      callbacks = { callback_of(worker), usage },
      samples_per_epoch = layout:part(number, job.samples),
      seed = opening.seed + (number - 1) * SEED_STRIDE,
      epochs = settings.epochs,
      batch = settings.batch,
      grad_accum_steps = settings.grad_accum_steps,
      sync_bn = settings.sync_bn,
      dtype = settings.dtype,
      readers = settings.readers,
      prefetch = settings.prefetch,
      on_nan = settings.on_nan,
      check_replicas = settings.check_replicas,
      no_checkpoint = true,
   }, { is_worker = true, first_rank = layout:first_rank(number), timeline = job.timeline })
   return worker
end

---@param run dpt.Run
---@param steps integer that are done
local function skip_to(run, steps)
   for epoch = 1, steps // run.plan.steps do
      run.history[epoch] = {}
   end
   if steps % run.plan.steps > 0 then
      run.epoch = Epoch.new(#run.history + 1)
      run.epoch.batches, run.epoch.is_resumed = steps % run.plan.steps * run.plan.group, true
   end
   run.optimizer.steps = steps
end

--- The state of another kind of optimizer is left out.
---@param worker dpt.Worker
---@param saved dpt.WorkerState
local function restore(worker, saved)
   local optimizer = worker.run.optimizer
   local own = optimizer:state()
   if own.rule == saved.rule then
      own.updates = saved.updates
      optimizer:restore(own)
      for _, array in ipairs(own.arrays) do
         array.tensor:assign(saved.slots[array.name] or array.tensor)
      end
   end
   worker.weights:assign(saved.weights or worker.weights)
   if saved.statistics then
      worker.arrays.statistics:assign(saved.statistics)
   end
   worker.arrays:write()
   worker.state = saved.algorithm
end

---@param worker dpt.Worker
---@return dpt.WorkerState
local function save(worker)
   local own, slots = worker.run.optimizer:state(), {}
   for _, array in ipairs(own.arrays) do
      slots[array.name] = array.tensor:to "cpu"
   end
   local center = worker.answer and worker.answer.weights
   local has_adopted = center and center:ne(worker.weights):max():item() == 0
   return {
      weights = not has_adopted and worker.weights or nil,
      statistics = worker.arrays.statistics,
      rule = own.rule,
      updates = own.updates,
      slots = slots,
      algorithm = worker.state,
   }
end

--- In the worker's team, once its model has the master's weights.
---@param opening dpt.Opening
---@return table<string, number>[] records of the epochs that it has worked on
function Worker:train(opening)
   local run, job = self.run, self.job
   self.arrays = Arrays.new(run.model, run.optimizer)
   self.weights = self.arrays.weights
   skip_to(run, opening.positions[job.layout.worker])
   follow_rate(self, opening)
   local saved, skipped = messages.receive(0, protocol.SIDE_TAG), #run.history
   if saved then
      restore(self, saved)
   end
   self.previous = self.weights * 1
   for _ in run:epochs() do
      job.task.train(run)
   end
   if dist.rank() == 0 then
      local state = not job.settings.no_checkpoint and save(self) or nil
      local farewell =
         { kind = "farewell", worker = job.layout.worker, state = state, is_last = true }
      messages.send(farewell, self.master, protocol.TAG)
   end
   return table.move(run.history, skipped + 1, #run.history, 1, {})
end

function Worker:__close(failure)
   self.run:close(failure)
end

return Worker
