--- Rank 0: an ordinary run in a team of one, whose steps are the updates that workers send. It has
--- the weights, and does the validating, logging and saving.
local Arrays = require "dptlua.strategy.arrays"
local Server = require "dptlua.strategy.server"
local Snapshot = require "dptlua.strategy.snapshot"
local batches = require "dptlua.run.batches"
local core = require "dptlua.core"
local format = require "dptlua.format"
local ledger = require "dptlua.strategy.ledger"
local messages = require "dptlua.messages"
local preemption = require "dptlua.run.preemption"
local protocol = require "dptlua.strategy.protocol"
local scope = require "dptlua.scope"
local start_run = require "dptlua.run"

--- What the other ranks must know before they start.
---@class dpt.Opening
---@field has_work boolean
---@field seed integer
---@field clock integer
---@field epoch integer
---@field positions integer[]
---@field lr number?
---@field rate_factor number

---@class dpt.Root: dpt.Office
---@field run dpt.Run
---@field state dpt.LedgerState
---@field signal string? one that any rank has caught
---@field package job dpt.StrategyJob
---@field package arrays dpt.FlatArrays
---@field package server dpt.Server
---@field package entries dpt.LedgerEntry[] that the ledger and the run have yet to hear of
---@field package samples integer those of the ledger and of the entries
---@field package working integer workers that have not said farewell
---@field package farewells table<integer, dpt.WorkerState>
---@field package updated number when the last update was made
---@field package last_epoch dpt.Epoch?
---@field package is_dismissing boolean?
local Root = {}
Root.__index = Root

---@param job dpt.StrategyJob
---@return string
local function describe(job)
   local layout, settings = job.layout, job.strategy.settings
   return ("%s %s with %s and %s%s, in contact every %s"):format(
      settings.synchronous and "Synchronous" or "Asynchronous",
      job.strategy.algorithm.name,
      format.plural(layout.masters, "master"),
      format.plural(layout.workers, "worker"),
      layout.processes > 1 and (" of %d processes"):format(layout.processes) or "",
      settings.sync_every == 1 and "step" or ("%d steps"):format(settings.sync_every)
   )
end

--- In its team.
---@param job dpt.StrategyJob
---@return dpt.Root
function Root.start(job)
   local state, callbacks = {}, job.options.callbacks --[[@as dpt.Callback[] ]]
   table.insert(callbacks, 1, { name = "Strategy", state = state })
   local run = start_run(job.options, {
      ranks = job.layout.size,
      samples_per_update = ledger.samples_per_update(job),
      introduction = describe(job),
      timeline = job.timeline,
   })
   ledger.open(state, job, run)
   local fields = { job = job, run = run, state = state, entries = {}, farewells = {} }
   fields.clock, fields.samples, fields.working = run:step(), state.samples, job.layout.workers
   return setmetatable(fields, Root)
end

---@param root dpt.Root
---@param steps integer? that are about to be made
---@return boolean
local function is_stopping(root, steps)
   local run = root.run
   local has_paused = run.settings.dry_run
      or root.clock + (steps or 0) >= (run.settings.steps or math.huge)
   return has_paused or root.signal ~= nil or run.stop_reason ~= nil or root.is_dismissing == true
end

---@param root dpt.Root
---@param request dpt.ChildRequest?
---@param steps integer? that are about to be made
---@return dpt.Answer
local function answer_to(root, request, steps)
   local optimizer = root.run.optimizer
   return {
      clock = root.clock + (steps or 0),
      epoch = #root.run.history + 1,
      weights = request and request.wants_weights and root.arrays.weights or nil,
      stop = is_stopping(root, steps),
      lr = type(optimizer.lr) == "number" and optimizer.lr or nil,
      rate_factor = optimizer.rate_factor,
   }
end

---@return dpt.Opening
function Root:opening()
   local opening = answer_to(self) --[[@as table]]
   opening.has_work = not opening.stop and opening.epoch <= self.run.settings.epochs
   opening.seed, opening.positions = self.run.settings.seed, self.state.positions
   return opening
end

function Root:fetch(request)
   self.arrays:read()
   return answer_to(self, request)
end

--- Statistics become the mean of all workers', or move towards that of some by their part of all.
---@param root dpt.Root
---@param update dpt.ChildRequest
local function apply(root, update)
   local arrays, optimizer, count = root.arrays, root.run.optimizer, #update.reports
   local rule, mean = root.job.strategy.algorithm.update, update.mean --[[@as dpt.Tensor]]
   if arrays.statistics then
      local part = math.min(count / root.working, 1)
      core.add_scaled(arrays.statistics, part, update.statistics, arrays.statistics)
   end
   if rule then
      rule(arrays.weights, mean, count, root.job.layout.workers)
      arrays:write()
      optimizer.steps = optimizer.steps + 1
   else
      arrays:write_statistics()
      arrays.gradients:assign(mean)
      optimizer:step()
      arrays:read()
   end
end

function Root:settle(update, reply)
   self.signal = self.signal or preemption.find(self.run) or update.signal
   for _, report in ipairs(update.reports) do
      self.signal = self.signal or report.signal
   end
   self.arrays:read()
   if is_stopping(self) then
      return reply(answer_to(self, update))
   end
   local entry, answers_first =
      { reports = update.reports }, self.job.strategy.algorithm.answers_first
   if not update.mean or answers_first then
      reply(answer_to(self, update, update.mean and 1))
   end
   if update.mean then
      local _ <close> = self.run.timeline:span "update"
      entry.step, entry.lr = self.clock + 1, self.run.optimizer:rate()
      apply(self, update)
      local now = core.clock()
      entry.seconds, self.clock, self.updated = now - self.updated, entry.step, now
   end
   if update.mean and not answers_first then
      reply(answer_to(self, update))
   end
   for _, report in ipairs(update.reports) do
      self.samples = self.samples + report.samples
   end
   table.insert(self.entries, entry)
end

function Root:part(farewell)
   self.farewells[farewell.worker], self.working = farewell.state, self.working - 1
end

--- Tells the ledger and the run of the updates made. Workers have had their answers by now, and so
--- do not wait for logs and callbacks.
---@param root dpt.Root
local function enter_updates(root)
   local run, entries = root.run, root.entries
   root.entries = {}
   for _, entry in ipairs(entries) do
      local samples, means = ledger.add(root.state, entry)
      if entry.step then
         batches.add_step(run, entry, samples, means)
      end
   end
   -- The last checkpoint waits for the workers' states.
   if #entries > 0 and not is_stopping(root) then
      batches.follow_step(run)
   end
end

--- An update may hold more than an epoch's samples. Those without one report the one before.
---@param root dpt.Root
local function repeat_if_empty(root)
   local epoch = root.run.epoch --[[@as dpt.Epoch]]
   local last = root.last_epoch
   if epoch.images == 0 and last then
      epoch.meter:restore(last.meter:save())
      epoch.lr = last.lr
   end
   root.last_epoch = epoch
end

--- Stops the workers, and asks for a checkpoint with what they leave.
---@param root dpt.Root
local function dismiss(root)
   if not root.is_dismissing then
      root.is_dismissing = true
      root.server:drain()
      root.state.workers = root.farewells
      if not root.run.settings.no_checkpoint then
         root.run:checkpoint()
      end
   end
end

--- Serves between the batches of validation, but no further than the end of the next epoch.
---@param root dpt.Root
---@param limit integer samples
---@return dpt.Snapshot
local function validate_while_serving(root, limit)
   local run, server = root.run, root.server
   local snapshot = Snapshot.take(root.arrays.on_device, run.optimizer)
   local function can_serve()
      return root.samples < limit and server:has_request()
   end
   local function serve_waiting()
      for _ = 1, 2 * server.children do
         if can_serve() then
            server:serve()
         end
      end
   end
   local _ <close> = scope.on_exit(function()
      run.between_validation_batches = nil
   end)
   function run.between_validation_batches()
      if can_serve() then
         snapshot:with_latest(serve_waiting)
      end
   end
   root.job.task.validate(run)
   snapshot:rewind()
   return snapshot
end

---@param root dpt.Root
local function hand_out_states(root)
   local layout, states = root.job.layout, root.state.workers or {}
   root.state.workers = nil
   for rank = layout.masters, layout.size - 1 do
      messages.send(states[layout:worker_of(rank)] or false, rank, protocol.SIDE_TAG)
   end
end

--- In its team. An epoch ends when the workers have reported one epoch's samples between them.
function Root:train()
   local run, job, settings = self.run, self.job, self.job.strategy.settings
   self.arrays = Arrays.new(run.model, run.optimizer)
   self.server = Server.new(self, job.layout:children(), settings.synchronous or false)
   hand_out_states(self)
   local snapshot
   for epoch in run:epochs() do
      if snapshot then
         snapshot:catch_up()
         enter_updates(self)
      else
         self.updated = core.clock()
      end
      local goal = epoch < run.settings.epochs and epoch * job.samples or math.huge
      while self.samples < goal and self.server.children > 0 and not is_stopping(self) do
         self.server:serve()
         enter_updates(self)
      end
      repeat_if_empty(self)
      if self.server.children == 0 and goal == math.huge or is_stopping(self) then
         dismiss(self)
      end
      if self.signal then
         return batches.save_if_asked(run)
      end
      if settings.background_validation and not self.is_dismissing then
         snapshot = validate_while_serving(self, (epoch + 1) * job.samples)
      else
         snapshot = nil
         job.task.validate(run)
      end
   end
   dismiss(self)
end

return Root
