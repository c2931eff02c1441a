--- `dpt.fit`: the usual training loop.
local batches = require "dptlua.run.batches"
local evaluation = require "dptlua.evaluation"
local loading = require "dptlua.loading"
local monitor = require "dptlua.callbacks.monitor"
local options = require "dptlua.options"
local penalty_of = require "dptlua.nn.penalty"
local scores = require "dptlua.scores"
local setup = require "dptlua.run.setup"
local spec = require "dptlua.strategy.spec"
local start_run = require "dptlua.run"
local train_by_strategy = require "dptlua.strategy.train"

---@class dpt.FitOptions: dpt.RunOptions, dpt.ScoreOptions
---@field valid? dpt.Dataset
---@field strategy? dpt.Strategy all-reduce by default

---@type table<string, dpt.OptionRule>
local OWN_RULES = {
   valid = { loading.DATASET },
   loss = scores.RULES.loss,
   metrics = scores.RULES.metrics,
   strategy = { spec.KIND },
}

--- The parts of the loop, which a strategy gives to different ranks.
---@class dpt.FitTask
---@field prepare fun(run: dpt.Run)
---@field train fun(run: dpt.Run) for one epoch
---@field validate fun(run: dpt.Run)
---@field perform fun(run: dpt.Run) all of those, for every epoch

---@param valid dpt.Dataset?
---@param scoring dpt.ScoreOptions
---@param chosen dpt.Scores
---@return dpt.FitTask
local function task_of(valid, scoring, chosen)
   local function prepare(run)
      run.facts.scores = chosen.description
      run.facts.preprocessing = (valid or run.train):preprocessing()
      evaluation.try(run.model, valid or run.train, chosen, run.settings)
   end
   local function train(run)
      local model, optimizer, sum_penalties = run.model, run.optimizer, penalty_of(run.model)
      for x, y in run:batches() do
         local output = model(x)
         local loss, penalty = chosen.loss(output, y), sum_penalties()
         loss = penalty and loss + penalty or loss
         ---@cast loss dpt.Tensor
         loss:backward()
         optimizer:step()
         run:log(scores.measure(chosen, loss, output, y))
      end
   end
   local function validate(run)
      run:validate(valid, scoring)
   end
   local function perform(run)
      prepare(run)
      for _ in run:epochs() do
         train(run)
         validate(run)
      end
   end
   return { prepare = prepare, train = train, validate = validate, perform = perform }
end

--- The names in an epoch's record.
---@param chosen dpt.Scores
---@param has_validation boolean
---@param strategy dpt.Strategy?
---@return table<string, any>
local function names_of_epoch(chosen, has_validation, strategy)
   local names =
      { loss = true, val_loss = has_validation or nil, val_count = has_validation or nil }
   for name in pairs(chosen.metrics) do
      names[name], names["val_" .. name] = true, has_validation or nil
   end
   for name in pairs(batches.OWN_FIELDS) do
      names[name] = true
   end
   names.staleness = strategy
   return names
end

--- Collective. Trains a model in a run of its own, validates after each epoch, and saves it.
---@param given dpt.FitOptions
---@return table<string, number> summary
---@return table<string, number>[] history a record for each epoch
return function(given)
   local for_run = options.read("dpt.fit", given, setup.rules(OWN_RULES))
   local valid, scoring = for_run.valid, { loss = for_run.loss, metrics = for_run.metrics }
   local strategy, chosen = for_run.strategy, scores.read("dpt.fit", scoring)
   for name in pairs(OWN_RULES) do
      for_run[name] = nil
   end
   monitor.check(for_run.callbacks or {}, names_of_epoch(chosen, valid ~= nil, strategy))
   local task = task_of(valid, scoring, chosen)
   if strategy then
      return train_by_strategy(strategy, for_run, task)
   end

   local run <close> = start_run(for_run)
   task.perform(run)
   return run:finish(), run.history
end
