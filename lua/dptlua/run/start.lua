--- Putting a run together.
local Console = require "dptlua.run.console"
local Folder = require "dptlua.run.folder"
local Health = require "dptlua.run.health"
local Hooks = require "dptlua.run.hooks"
local Journal = require "dptlua.run.journal"
local Split = require "dptlua.run.split"
local Throughput = require "dptlua.run.throughput"
local adjustments = require "dptlua.run.adjustments"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local dry_run = require "dptlua.run.dry_run"
local format = require "dptlua.format"
local loading = require "dptlua.loading"
local module = require "dptlua.nn.module"
local on_first_rank = require "dptlua.first_rank"
local preemption = require "dptlua.run.preemption"
local replicas = require "dptlua.run.replicas"
local resume = require "dptlua.run.resume"
local scope = require "dptlua.scope"
local setup = require "dptlua.run.setup"

--- How a strategy's runs differ from the usual one. Each is in a team of its own.
---@class dpt.RunRole
---@field is_worker boolean? it prints and writes nothing
---@field first_rank integer? of a worker, in the whole job
---@field timeline dpt.Timeline? that of the whole job
---@field ranks integer? in the whole job; this and the rest are for rank 0
---@field samples_per_update integer? on average
---@field introduction string?
---@field summary table<string, number?>? figures of the whole job
---@field times table<integer, dpt.Times>? of the workers, by rank

---@param train dpt.Dataset
---@param settings dpt.RunSettings
---@param role dpt.RunRole
---@return dpt.Plan
local function make_plan(train, settings, role)
   local samples = math.min(#train, settings.samples_per_epoch or #train)
   local batch = role.samples_per_update or settings.batch
   local batches = (samples - 1) // batch + 1
   local group = role.samples_per_update and 1 or settings.grad_accum_steps --[[@as integer]]
   local steps = (batches - 1) // group + 1
   return {
      samples = samples,
      batch = batch,
      batches = batches,
      group = group,
      steps = steps,
   }
end

---@param run dpt.Run
local function introduce(run)
   local console, plan, group = run.console, run.plan, run.settings.grad_accum_steps
   console:line(
      "Training %s parameters on %s samples of %s, in batches of %d%s, with %s of %s",
      format.count((module.base.count_parameters(run.model))),
      format.count(plan.samples),
      format.sample_shape(run.train:shape()),
      run.settings.batch,
      group > 1 and (" and %d batches a step"):format(group) or "",
      format.plural(run.ranks, "rank"),
      format.plural(core.threads(), "thread")
   )
   if run.role.introduction then
      console:line("%s", run.role.introduction)
   end
   if #run.train.classes == 1 then
      console:warn(
         ("the data has only one class, %q, so there is nothing to tell apart"):format(
            run.train.classes[1]
         )
      )
   end
   if core.idle_cores() > 0 then
      local text =
         "%d of this host's cores will be idle; mpirun --bind-to none lets threads use them"
      console:line(text, core.idle_cores())
   end
end

---@param run dpt.Run
local function open_folder(run)
   run.folder = on_first_rank("opening the run's folder", function()
      run.files = Folder.open(run.settings.out)
      return run.files.path
   end)
   resume.restore(run, run.files and run.folder .. "/checkpoints")
   if not run.resumed_from then
      resume.skip_epochs(run, run.settings.initial_epoch --[[@as integer]])
   end
   run.journal = run.files and Journal.open(run, run.files)
end

---@param given dpt.RunOptions
---@param class table
---@param role dpt.RunRole
---@return dpt.Run
return function(given, class, role)
   local settings = setup.read(given)
   local run = setmetatable({
      model = given.model,
      optimizer = given.optimizer,
      train = given.train,
      settings = settings,
      role = role,
      ranks = role.ranks or dist.size(),
      plan = make_plan(given.train, settings, role),
      hooks = Hooks.new(given.callbacks or {}, not settings.no_checkpoint),
      console = Console.new(settings.quiet, dist.rank() == 0 and not role.is_worker),
      throughput = Throughput.new(),
      split = Split.new(),
      facts = { classes = given.train.classes, preprocessing = given.train:preprocessing() },
      saved_step = 0,
      history = {},
      results = {},
      step_offset = 0,
      step_began = 0,
      steps_until_read = 1,
   }, class)
   -- A run that fails to start lets go of its folder, so that the REPL can try again.
   local attempt <close> = scope.on_exit(function(outcome, failure)
      if not outcome.has_started then
         run:close(failure)
      end
   end)
   run.signals = not role.ranks and preemption.catch(settings) or nil -- a strategy has its own
   local shape = setup.prepare_model(run.model, run.train, settings)
   run.optimizer:bind(run.model, { steps_per_epoch = run.plan.steps, epochs = settings.epochs })
   run.health = Health.new(run)
   replicas.share_buffers(run.model)
   run.first = adjustments.of(run)
   introduce(run)
   if not (settings.dry_run or role.is_worker) then
      open_folder(run)
   end
   run.loader = loading.loader(run.train, settings, { shuffle = true, samples = run.plan.samples })
   run.timeline = role.timeline or setup.timeline(settings)
   if settings.dry_run then
      dry_run(run, shape)
   end
   run.hooks:call("on_train_begin", run)
   attempt.has_started = true
   return run
end
