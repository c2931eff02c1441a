--- `dpt.fit` under a strategy: starts each rank in its role, and brings them together at the end.
local Layout = require "dptlua.strategy.layout"
local Root = require "dptlua.strategy.root"
local Usage = require "dptlua.strategy.usage"
local Worker = require "dptlua.strategy.worker"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local figures = require "dptlua.run.figures"
local flags = require "dptlua.flags"
local format = require "dptlua.format"
local history = require "dptlua.strategy.history"
local interactive = require "dptlua.interactive"
local ledger = require "dptlua.strategy.ledger"
local messages = require "dptlua.messages"
local model_file = require "dptlua.model_file"
local on_first_rank = require "dptlua.first_rank"
local preemption = require "dptlua.run.preemption"
local protocol = require "dptlua.strategy.protocol"
local relay = require "dptlua.strategy.relay"
local replicas = require "dptlua.run.replicas"
local scope = require "dptlua.scope"
local setup = require "dptlua.run.setup"
local start_run = require "dptlua.run"
local state = require "dptlua.checkpoint.state"

---@class dpt.StrategyJob
---@field strategy dpt.Strategy
---@field task dpt.FitTask
---@field options dpt.RunOptions for rank 0's run
---@field layout dpt.Layout
---@field settings dpt.RunSettings
---@field samples integer in an epoch, over all workers
---@field team userdata
---@field timeline dpt.Timeline

---@generic T
---@param job dpt.StrategyJob
---@param body fun(...: any): T
---@param ... any
---@return T
local function in_team(job, body, ...)
   local _ <close> = scope.switch(core.team_enter, job.team)
   return (body(...))
end

---@param job dpt.StrategyJob
---@return table<string, number> summary
---@return table<string, number>[] history
local function train_alone(job)
   local run <close> = start_run(job.options)
   local began = core.clock()
   job.task.perform(run)
   history.write(run, job, { run.history }, { train_time = core.clock() - began })
   return run:finish(), run.history
end

--- Collective.
---@param job dpt.StrategyJob
local function agree(job)
   local given, layout, settings = job.options, job.layout, job.strategy.settings
   if not core.is_whole_job() then
      errors.raise "dpt.fit: a strategy divides the whole job, and cannot be used inside a team"
   end
   -- The flags count the masters and all workers, but a batch is one worker's.
   local per_rank = flags.batches_per_rank[given.args]
   if per_rank and not given.batch and given.args.batch == per_rank * layout.size then
      given.batch = per_rank * layout.processes
   end
   job.settings = setup.read(given)
   job.samples = math.min(#given.train, job.settings.samples_per_epoch or math.maxinteger)
   local call = "%s with %d masters, %d processes, synchronous %s, %d samples, batch %d, %d epochs"
   core.barrier(
      call:format(
         job.strategy.algorithm.name,
         layout.masters,
         layout.processes,
         settings.synchronous,
         job.samples,
         job.settings.batch,
         job.settings.epochs
      )
   )
   if job.samples < layout.workers then
      errors.raise(
         "%d workers cannot share an epoch of only %s",
         layout.workers,
         format.plural(job.samples, "sample")
      )
   end
   job.team = layout:team()
end

--- Collective.
---@param job dpt.StrategyJob
---@param path string? on rank 0
---@return string? table of the first worker's ops
local function write_trace(job, path)
   return job.timeline:finish(path, job.layout:first_rank(1))
end

--- Tells the other ranks that training is over, and collects what they have to report.
---@param job dpt.StrategyJob
---@param run dpt.Run
---@return table<string, number>[][] records of each rank
local function collect(job, run)
   run.role.times = {}
   local records, peak, card = { run.history }, core.memory().peak, core.card_memory() or 0
   for rank = 1, job.layout.size - 1 do
      messages.send(true, rank, protocol.SIDE_TAG)
      local report = messages.receive(rank, protocol.SIDE_TAG)
      records[rank + 1], run.role.times[rank] = report.records, report.times
      peak, card = math.max(peak, report.peak), math.max(card, report.card or 0)
   end
   run.role.summary = figures.of_memory(peak, card)
   return records
end

--- What `fit` returns, and what it tells the model.
---@alias dpt.Outcome { summary: table, history: table[], facts: dpt.ModelFacts }

---@param job dpt.StrategyJob
---@param root dpt.Root
---@param opening dpt.Opening
---@return dpt.Outcome
local function lead(job, root, opening)
   local run, began = root.run, core.clock()
   replicas.share_model(run.model)
   if opening.has_work then
      in_team(job, root.train, root)
   end
   local seconds = core.clock() - began
   if root.signal then
      for rank = 1, job.layout.size - 1 do
         messages.send(false, rank, protocol.SIDE_TAG)
      end
      preemption.exit(run, root.signal)
   end
   history.write(run, job, collect(job, run), {
      train_time = seconds,
      staleness_counts = ledger.staleness_counts(root.state),
      dropped_updates = root.state.dropped,
   })
   local profile = write_trace(job, run.journal and run.folder .. "/trace.json")
   if profile then
      run:print(profile)
   end
   local outcome =
      { summary = in_team(job, run.finish, run), history = run.history, facts = run.facts }
   for rank = 1, job.layout.size - 1 do
      messages.send(outcome, rank, protocol.SIDE_TAG)
   end
   return outcome
end

---@param job dpt.StrategyJob
---@param opening dpt.Opening
---@return dpt.Outcome
local function follow(job, opening)
   local given, records = job.options, {}
   local worker <close> = job.layout.worker and in_team(job, Worker.start, job, opening) or nil
   if not worker then
      in_team(job, setup.prepare_model, given.model, given.train, job.settings)
   end
   replicas.share_model(given.model)
   if opening.has_work then
      records = worker and in_team(job, worker.train, worker, opening) or relay(job, opening)
   end
   if not messages.receive(0, protocol.SIDE_TAG) then
      preemption.exit(worker and worker.run)
   end
   local report = { records = records, peak = core.memory().peak, card = core.card_memory() }
   report.times = worker and worker.run.split.times
   messages.send(report, 0, protocol.SIDE_TAG)
   write_trace(job)
   return (messages.receive(0, protocol.SIDE_TAG))
end

--- Collective. If rank 0 cannot start, all ranks get its error.
---@param job dpt.StrategyJob
---@param started { root: dpt.Root? }
---@return dpt.Opening
local function open(job, started)
   local text = on_first_rank("the start of a strategy", function()
      local _ <close> = scope.switch(core.team_enter, job.team)
      started.root = Root.start(job)
      job.task.prepare(started.root.run)
      return (state.encode(started.root:opening()))
   end)
   return state.decode(text, error)
end

--- Collective.
---@param strategy dpt.Strategy
---@param given dpt.RunOptions which it may change
---@param task dpt.FitTask
---@return table<string, number> summary
---@return table<string, number>[] history
return function(strategy, given, task)
   given.callbacks = { table.unpack(given.callbacks or {}) }
   table.insert(given.callbacks, strategy.settings.monitor and Usage.callback() or nil)
   local job =
      { strategy = strategy, options = given, task = task, layout = Layout.new(strategy.settings) }
   if job.layout.size == 1 then
      return train_alone(job)
   end
   agree(job)
   local _ <close> = preemption.catch(job.settings)
   job.timeline = setup.timeline(job.settings)
   local started <close> = scope.on_exit(function(started, failure)
      job.timeline:close()
      if started.root then
         started.root.run:close(failure)
      end
   end)
   local opening = open(job, started)
   local outcome = started.root and lead(job, started.root, opening) or follow(job, opening)
   replicas.share_model(given.model)
   model_file.attach(given.model, outcome.facts)
   -- Workers have had seeds of their own. All ranks draw alike again, and nothing a second time.
   local drawn = core.gather_number("the end of a strategy", core.tensors_drawn())[1]
   core.seed(opening.seed)
   core.tensors_drawn(math.tointeger(drawn))
   if job.settings.interactive and not started.root then
      interactive.request {
         model = given.model,
         optimizer = given.optimizer,
         history = outcome.history,
         summary = outcome.summary,
      }
   end
   return outcome.summary, outcome.history
end
