--- Running a model over a dataset without training it.
local Confusion = require "dptlua.confusion"
local Console = require "dptlua.run.console"
local Meter = require "dptlua.run.meter"
local Throughput = require "dptlua.run.throughput"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local folding = require "dptlua.nn.folding"
local loading = require "dptlua.loading"
local model_file = require "dptlua.model_file"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
local scope = require "dptlua.scope"
local scores = require "dptlua.scores"

local evaluation = {}

local BATCHES_BETWEEN_READS = 8

--- Evaluation mode and no tape until the result is closed, when each layer gets back its mode.
---@param model dpt.Module
---@return table
local function evaluating(model)
   local modes = {}
   module.walk(model, function(_, value)
      if module.is_layer(value) then
         modes[value] = value.training
      end
   end)
   module.base.eval(model)
   local was_recording = core.set_recording(false)
   return scope.on_exit(function()
      core.set_recording(was_recording)
      for layer, training in pairs(modes) do
         layer.training = training
      end
   end)
end

--- Collective. The mean of each score over all samples, and their `count`. As in training, the loss
--- includes the model's penalties.
---@param model dpt.Module
---@param dataset dpt.Dataset
---@param chosen dpt.Scores
---@param settings dpt.LoadSettings
---@param console dpt.Console
---@param between_batches function?
---@return table<string, number> means
---@return integer[][]? confusion
function evaluation.score(model, dataset, chosen, settings, console, between_batches)
   local _ <close> = evaluating(model)
   local _ <close> = scope.switch(core.set_excuse, "validation")
   local loader <close> = loading.loader(dataset:without_augmentation(), settings)
   local meter, throughput, confusion =
      Meter.new "validate", Throughput.new(), Confusion.new(dataset)
   local progress =
      { title = "Validating", done = 0, total = loader:steps(), throughput = throughput }
   local began, count = core.clock(), 0
   for x, y in loader:epoch(1) do
      local output = model(x)
      meter:begin_batch {}
      for name, value in pairs(scores.measure(chosen, chosen.plain_loss(output, y), output, y)) do
         meter:add(name, value)
      end
      confusion:add(output, y)
      local now, samples = core.clock(), select(2, core.share())
      throughput:add(samples, now - began)
      began, count, progress.done = now, count + samples, progress.done + 1
      if progress.done % BATCHES_BETWEEN_READS == 0 then
         meter:collect()
         confusion:collect()
         progress.metrics = meter:means()
         console:progress(progress)
      end
      if between_batches then
         between_batches(progress.done % BATCHES_BETWEEN_READS == 0)
      end
   end
   meter:collect()
   console:clear()
   local means, penalty = meter:means(), module.base.penalty(model)
   means.loss, means.count = means.loss + (penalty and penalty:item() or 0), count
   return means, confusion:finish()
end

--- Collective. Scores one sample, so that a slip shows before an epoch has been spent.
---@param model dpt.Module
---@param dataset dpt.Dataset
---@param chosen dpt.Scores
---@param settings dpt.LoadSettings
function evaluation.try(model, dataset, chosen, settings)
   local _ <close> = evaluating(model)
   local loader <close> = loading.loader(dataset, settings, { shuffle = false, samples = 1 })
   for x, y in loader:epoch(1) do
      local output = model(x)
      scores.measure(chosen, chosen.loss(output, y), output, y)
   end
end

--- Checks the options, and moves the model to the default device.
---@param what string
---@param model dpt.Module
---@param given table?
---@param own_rules table<string, dpt.OptionRule>
---@return table<string, any> settings
local function prepare(what, model, given, own_rules)
   options.check(what .. ": the model", model, module.LAYER)
   local settings = options.read_with_flags(what, given, own_rules, loading.RULES)
   settings.device = core.set_default_device()
   module.base.to(model, settings.device)
   return settings
end

---@class dpt.EvaluateOptions: dpt.ScoreOptions, dpt.LoadSettings
---@field args? table parsed flags, which supply the settings that are not given

--- Collective. Scores each sample once. A loaded model is scored as its run validated it.
---@param model dpt.Module
---@param dataset dpt.Dataset
---@param given dpt.EvaluateOptions?
---@return table<string, number> results `loss`, `count` and each metric
function evaluation.evaluate(model, dataset, given)
   local what = "dpt.evaluate"
   local settings = prepare(what, model, given, scores.RULES)
   options.check(what .. ": the data", dataset, loading.DATASET)
   local saved = model_file.facts_of(model).scores or {}
   local chosen = scores.read(what, {
      loss = settings.loss or saved.loss,
      metrics = settings.metrics or saved.metrics,
   })
   local is_quiet = not settings.args or settings.args.quiet
   return (
      evaluation.score(model, dataset, chosen, settings, Console.new(is_quiet, dist.rank() == 0))
   )
end

---@param model dpt.Module
---@param x any
---@return dpt.Tensor
local function output_on_host(model, x)
   local output = model(x)
   if not core.is_tensor(output) then
      errors.raise("dpt.predict: the model must give a tensor, not %s", core.describe(output))
   end
   return folding.inherit(output:to("f32"):to "cpu", output)
end

--- The model's outputs for all samples, in their order, as f32 on the CPU. With a dataset the ranks
--- share the work and each gets the whole; with a tensor each works alone.
---@param model dpt.Module
---@param input dpt.Dataset|dpt.Tensor
---@param given? dpt.LoadSettings|{ args: table? }
---@return dpt.Tensor
function evaluation.predict(model, input, given)
   local settings, outputs = prepare("dpt.predict", model, given, {}), {}
   local _ <close> = evaluating(model)
   if core.is_tensor(input) then
      ---@cast input dpt.Tensor
      local rows = input:size(1)
      for first = 1, math.max(rows, 1), settings.batch do
         local x = rows > 0 and input:slice(1, first, math.min(first + settings.batch - 1, rows))
         x = (x or input):to(settings.device):to(settings.dtype)
         outputs[#outputs + 1] = output_on_host(model, x)
      end
   else
      ---@cast input dpt.Dataset
      options.check(
         "dpt.predict: the input",
         input,
         { "a dataset or a tensor", loading.DATASET[2] }
      )
      local loader <close> = loading.loader(input:without_augmentation(), settings)
      for x in loader:epoch(1) do
         local own = output_on_host(model, x)
         outputs[#outputs + 1] = folding.inherit(dist.allgather(own) --[[@as dpt.Tensor]], own)
      end
   end
   return folding.inherit(core.ops.concat(outputs), outputs[1])
end

return evaluation
