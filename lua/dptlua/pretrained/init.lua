--- Published weights, from a file, a folder or the Hugging Face Hub.
local Arrays = require "dptlua.pretrained.arrays"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local filling = require "dptlua.pretrained.filling"
local hub = require "dptlua.pretrained.hub"
local model_file = require "dptlua.model_file"
local module = require "dptlua.nn.module"
local on_first_rank = require "dptlua.first_rank"
local options = require "dptlua.options"
local paths = require "dptlua.paths"
local published = require "dptlua.pretrained.published"

local pretrained = {}

---@class dpt.PublishedDesign
---@field options table for the function of `dpt.models`
---@field model string? that function, where a family has several
---@field channels integer
---@field classes integer? outputs of the head, if there is one
---@field size integer[]? of the images, if the arrays tell

---@class dpt.PublishedFamily
---@field name string
---@field defaults dpt.Published
---@field head string[] patterns of the head's arrays
---@field ignored string[] patterns of those that play no part in the output
---@field options string[] of the model, which a load may set
---@field recognises fun(arrays: dpt.PublishedArrays): boolean
---@field design fun(arrays: dpt.PublishedArrays, facts: dpt.Published): dpt.PublishedDesign
---@field make fun(design: dpt.PublishedDesign): dpt.Module
---@field read fun(task: dpt.Filling, name: string, shape: integer[]): dpt.Tensor?

---@type dpt.PublishedFamily[]
local FAMILIES = { require "dptlua.pretrained.vit", (require "dptlua.pretrained.resnet") }

--- All that is known before the arrays are read, as plain data.
---@class dpt.LoadPlan
---@field path string
---@field family integer
---@field design dpt.PublishedDesign
---@field facts dpt.Published

---@type table<string, dpt.OptionRule>
local SOURCE_RULES = { cache = { "path" }, quiet = { "boolean" } }

---@type table<string, dpt.OptionRule>
local MODEL_RULES = {
   dropout = { "fraction" },
   heads = { "count" },
   bn_momentum = { "fraction" },
   l2 = { "nonnegative" },
   recompute = { "boolean" },
}

---@type table<string, dpt.OptionRule>
local LOAD_RULES = { num_classes = { "count" }, size = { "pair" } }
for _, rules in ipairs { SOURCE_RULES, MODEL_RULES } do
   for name, rule in pairs(rules) do
      LOAD_RULES[name] = rule
   end
end

---@param folder string
---@return string[]
local function weights_in(folder)
   if paths.is_file(paths.join(folder, published.WEIGHTS)) then
      return { paths.join(folder, published.WEIGHTS) }
   end
   local found = {}
   for _, name in ipairs(paths.list(folder)) do
      local is_weights = name:find "^[^.].*%.safetensors$" or name:find "ViT.*%.npz$"
      found[#found + 1] = is_weights and paths.join(folder, name) or nil
   end
   return found
end

---@param source string
---@return boolean
function pretrained.recognises(source)
   if hub.names(source) or paths.is_folder(source) then
      return hub.names(source)
         or #weights_in(source) > 0
         or paths.is_file(paths.join(source, "pytorch_model.bin"))
   end
   local kind = paths.is_file(source) and core.file_format(source)
   return kind == "safetensors" or kind == "npz" and not source:find "%.keras$"
end

---@param source string
---@param settings table<string, any>
---@return dpt.LoadPlan
local function make_plan(source, settings)
   local path = hub.names(source) and hub.folder(source, settings) or source
   if paths.is_folder(path) then
      local found = weights_in(path)
      if #found ~= 1 then
         local text = #found > 1
               and "%s has several files of weights; name one, and merge any shards"
            or "%s has only pickled weights, which dptlua does not read; save them as safetensors"
         errors.raise(text, path)
      end
      path = found[1]
   end
   local arrays = Arrays.open(path)
   -- A configuration beside a file of another name may belong to something else.
   local folder, name = paths.split(path)
   local is_described = name == published.WEIGHTS or paths.is_folder(source)
   local facts = is_described and published.read_config(folder, source) or {}
   for index, family in ipairs(FAMILIES) do
      if family.recognises(arrays) then
         for key, value in pairs(family.defaults) do
            facts[key] = facts[key] == nil and value or facts[key]
         end
         local design = family.design(arrays, facts)
         return { path = path, family = index, design = design, facts = facts }
      end
   end
   local text = "%s holds neither a ViT nor a ResNet in a layout that dptlua reads; it has %s"
   return errors.raise(text, path, select(2, core.array_names(path)))
end

--- Only rank 0 reaches the Hub and its cache, so a job downloads once and needs no shared disk.
---@generic T
---@param source string
---@param body fun(): T
---@return T
local function once(source, body)
   if hub.names(source) then
      return on_first_rank("the load of " .. source, body)
   end
   return body()
end

---@param model dpt.Module built
---@param source string
---@param plan dpt.LoadPlan
---@param settings { quiet: boolean?, is_cautious: boolean }
---@return dpt.Module model
---@return dpt.LoadReport
local function fill(model, source, plan, settings)
   local shape = module.input_shapes[model]
   local size = { shape[2], shape[3] }
   local report = once(source, function()
      local task = { family = FAMILIES[plan.family], design = plan.design, size = size }
      task.arrays = Arrays.open(plan.path)
      return filling.fill(model, task, settings.is_cautious)
   end)
   local is_shared = hub.names(source) and core.size() > 1
   for _, entry in ipairs(is_shared and module.base.state(model) or {}) do
      local values <close> = core.broadcast("the load of " .. entry.name, entry.tensor, 0)
      entry.tensor:assign(values)
   end
   -- A lone output is the probability of a second class, so its one name would label the first.
   local names = plan.design.classes ~= 1 and plan.facts.classes
   model_file.attach(model, {
      classes = #report.new == 0 and names and #names == plan.design.classes and names or nil,
      preprocessing = published.transforms(plan.facts, size, plan.design.channels),
   })
   if core.rank() == 0 and not settings.quiet then
      io.stderr:write(filling.describe(report, source), "\n")
   end
   return model, report
end

---@param source string
---@param settings table<string, any>
---@return dpt.LoadPlan
local function agreed_plan(source, settings)
   return once(source, function()
      return make_plan(source, settings)
   end)
end

---@param model dpt.Module
---@param plan dpt.LoadPlan
---@param size dpt.ImageSize?
local function initialize(model, plan, size)
   size = size or plan.design.size or plan.facts.size
   size = type(size) == "table" and size or { size, size }
   module.base.initialize(model, { 1, size[1], size[2], plan.design.channels })
end

--- Collective for a name on the Hub.
---@param source string
---@param given table?
---@return dpt.Module
---@return dpt.LoadReport
function pretrained.load(source, given)
   local settings = options.read("load", given, LOAD_RULES)
   local plan = agreed_plan(source, settings)
   local family, design = FAMILIES[plan.family], plan.design
   design.options.num_classes = settings.num_classes
      or design.classes
      or errors.raise(
         "%s has no classifier, so it can only be fine-tuned; give num_classes",
         source
      )
   for _, name in ipairs(family.options) do
      design.options[name], settings[name] = settings[name] or design.options[name], nil
   end
   for _, name in ipairs(options.sorted_keys(MODEL_RULES)) do
      if settings[name] ~= nil then
         errors.raise("load: %s is a %s, which has no option %s", source, family.name, name)
      end
   end
   local model = errors.about(source, function()
      local made = family.make(design)
      initialize(made, plan, settings.size)
      return made
   end)
   local _, report = fill(model, source, plan, { quiet = settings.quiet, is_cautious = false })
   return model:eval(), report
end

--- No shape tells how many heads attend.
---@param model dpt.Module
---@param plan dpt.LoadPlan
local function check_heads(model, plan)
   local heads = plan.design.options.heads
   module.walk(model, function(path, layer)
      local is_attention = module.is_layer(layer) and layer.type == "SelfAttention"
      if is_attention and heads and layer.settings.heads ~= heads then
         local text = "%s has %d attention heads, but the model's %s has %d"
         errors.raise(text, plan.path, heads, path, layer.settings.heads)
      end
   end)
end

--- For a model of `dpt.models` that has the published shape, but for its head and image size.
---@param model dpt.Module
---@param source string
---@param given table?
---@return dpt.Module model
---@return dpt.LoadReport
function pretrained.load_weights(model, source, given)
   local settings = options.read("load_weights", given, SOURCE_RULES)
   local plan = agreed_plan(source, settings)
   check_heads(model, plan)
   if not model.built then
      initialize(model, plan)
   end
   return fill(model, source, plan, { quiet = settings.quiet, is_cautious = true })
end

return pretrained
