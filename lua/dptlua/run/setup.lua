--- The start of a run: its settings, and a model that is built for its data.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local flags = require "dptlua.flags"
local format = require "dptlua.format"
local loading = require "dptlua.loading"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
local timeline = require "dptlua.timeline"

local setup = {}

---@class dpt.RunSettings: dpt.LoadSettings
---@field epochs integer?
---@field steps integer? stop after this many updates
---@field grad_accum_steps integer? batches in an update
---@field samples_per_epoch integer?
---@field initial_epoch integer? epochs that count as done, unless there is a checkpoint
---@field track_steps integer? trackers get every so many steps
---@field sync_bn boolean?
---@field out string?
---@field name string? for trackers
---@field resume string?
---@field checkpoint_steps integer?
---@field checkpoint_minutes number?
---@field no_checkpoint boolean?
---@field on_nan "stop"|"skip"|"ignore"?
---@field check_replicas integer? updates between comparisons of the ranks' weights; 0 for none
---@field signals boolean? false leaves them to the script or the host program
---@field wandb string?
---@field wandb_offline boolean?
---@field trace boolean?
---@field profile string|integer? "STEP" or "STEP,LAST"
---@field dry_run boolean?
---@field interactive boolean?
---@field verbose boolean?
---@field quiet boolean?

---@class dpt.RunOptions: dpt.RunSettings
---@field model dpt.Module
---@field optimizer dpt.Optimizer
---@field train dpt.Dataset
---@field callbacks dpt.Callback[]?
---@field args table? parsed flags, which supply the settings that are not given
---@field config table? more for the record of settings

---@type dpt.OptionKind
setup.OPTIMIZER = {
   "an optimizer, such as dpt.optim.Adam()",
   function(value)
      return type(value) == "table" and value.bind and value.rate
   end,
}

---@type table<string, dpt.OptionRule>
local SETTINGS = {
   epochs = { "count", 1 },
   steps = { "whole" },
   grad_accum_steps = { "count", 1 },
   samples_per_epoch = { "count" },
   initial_epoch = { "whole", 0 },
   track_steps = { "count", 1 },
   seed = { "integer" },
   sync_bn = { "boolean", false },
   out = { "path" },
   name = { "string" },
   resume = { "path" },
   checkpoint_steps = { "count" },
   checkpoint_minutes = { "positive" },
   no_checkpoint = { "boolean", false },
   on_nan = { options.one_of { "stop", "skip", "ignore" }, "stop" },
   check_replicas = { "whole", 1000 },
   signals = { "boolean", true },
   wandb = { "string" },
   wandb_offline = { "boolean", false },
   trace = { "boolean", false },
   profile = { { 'a step, or "STEP,LAST"', flags.read_steps } },
   dry_run = { "boolean", false },
   interactive = { "boolean", false },
   verbose = { "boolean", false },
   quiet = { "boolean", false },
}
options.merge(SETTINGS, loading.RULES)

---@type table<string, dpt.OptionRule>
local PARTS = {
   model = { module.LAYER, required = true },
   optimizer = { setup.OPTIMIZER, required = true },
   train = { loading.DATASET, required = true },
   callbacks = { "list" },
   config = { "table" },
}

--- The rules of a run's options, with a caller's own, and without defaults.
---@param own table<string, dpt.OptionRule>
---@return table<string, dpt.OptionRule>
function setup.rules(own)
   return options.merge(options.rules_with_flags(PARTS, SETTINGS), own)
end

--- Checks the options. The settings are those given, over the flags, over the defaults.
---@param given dpt.RunOptions
---@return dpt.RunSettings settings with every flag and `config` too, for the record
function setup.read(given)
   local checked = options.read_with_flags("dpt.run", given, PARTS, SETTINGS)
   local settings = options.merge({}, checked.args or {}, checked.config or {})
   for name in pairs(SETTINGS) do
      settings[name] = checked[name]
   end
   -- Flags have seeded the draws already, and the script may have seeded them again since.
   if given.seed then
      core.seed(checked.seed)
   end
   settings.device = core.set_default_device()
   settings.seed = dist.broadcast(core.current_seed())
   return settings
end

--- Builds the model for the data.
---@param model dpt.Module
---@param train dpt.Dataset
---@param settings dpt.RunSettings
---@return integer[] shape of this rank's batches
function setup.prepare_model(model, train, settings)
   local shape = train:shape()
   core.barrier(
      ("dpt.run, with %d samples of shape %s, batch %d, %d epochs and steps = %s"):format(
         #train,
         format.sample_shape(shape),
         settings.batch,
         settings.epochs,
         settings.steps
      )
   )
   local rows = (math.min(settings.batch, #train) - 1) // dist.size() + 1
   shape = module.batch_shape(rows, shape)
   -- A loaded model is in evaluation mode. In any other, layers keep the modes given to them.
   if not model.training then
      module.base.train(model)
   end
   module.base.to(model, settings.device)
   module.base.initialize(model, shape)
   module.walk(model, function(_, value)
      if settings.sync_bn and module.is_layer(value) and value.type == "BatchNorm" then
         value.settings.sync = true
      end
   end)
   return shape
end

---@param settings dpt.RunSettings
---@return dpt.Timeline
function setup.timeline(settings)
   return timeline.new { trace = settings.trace, profile = flags.read_steps(settings.profile) }
end

return setup
