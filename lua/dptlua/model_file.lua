--- Models in HDF5 files, laid out as docs/model-files.md says.
local core = require "dptlua.core"
local description = require "dptlua.nn.description"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local json = require "dptlua.json"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local model_file = {}

---@class dpt.FileKind
---@field format string
---@field version integer the newest

---@type dpt.FileKind
local MODEL = { format = "dptlua model", version = 1 }

--- A checkpoint is a model file with more in it.
---@type dpt.FileKind
model_file.CHECKPOINT = { format = "dptlua checkpoint", version = 1 }

local WEIGHTS = "weights"

--- What a file knows of its model's use.
---@class dpt.ModelFacts
---@field classes string[]?
---@field preprocessing table[]?
---@field scores dpt.ScoreOptions? the loss and metrics that it was validated with

---@class dpt.Module
---@field classes string[]? of a trained or loaded model
---@field preprocessing table[]? of a trained or loaded model
---@field scores dpt.ScoreOptions? of a trained or loaded model

local FACTS = { "classes", "preprocessing", "scores" }

--- Which fields of each model are its facts, since a layer may have its own of those names.
---@type table<dpt.Module, dpt.ModelFacts>
local attached = setmetatable({}, { __mode = "k" })

--- Gives a model what a run or a file knows of it, for `save` and `dpt.evaluate`.
---@param model dpt.Module
---@param facts dpt.ModelFacts
function model_file.attach(model, facts)
   local former = attached[model] or {}
   for _, name in ipairs(FACTS) do
      if model[name] == former[name] then
         model[name] = facts[name]
      end
   end
   attached[model] = facts
end

--- Those, as the script may have changed them.
---@param model dpt.Module
---@return dpt.ModelFacts
function model_file.facts_of(model)
   local facts = {}
   for _, name in ipairs(FACTS) do
      local is_own = type(model[name]) ~= "table" or module.is_layer(model[name])
      facts[name] = is_own and (attached[model] or {})[name] or not is_own and model[name] or nil
   end
   return facts
end

--- The batch size would make a file depend on the number of ranks.
---@param shape table of an input, or a list of those
---@return table
local function for_one_sample(shape)
   if type(shape[1]) ~= "table" then
      return #shape > 1 and { 1, table.unpack(shape, 2) } or shape
   end
   local shapes = {}
   for index, own in ipairs(shape) do
      shapes[index] = for_one_sample(own)
   end
   return shapes
end

--- The text of a file's `description`.
---@param model dpt.Module
---@param facts dpt.ModelFacts
---@return string
function model_file.describe(model, facts)
   local shape = module.input_shapes[model]
   return json.encode {
      architecture = description.of(model),
      input_shape = shape and for_one_sample(shape),
      classes = facts.classes,
      preprocessing = facts.preprocessing,
      scores = facts.scores,
   }
end

---@param file dpt.core.Hdf5
---@param kind dpt.FileKind
---@param model dpt.Module
---@param facts dpt.ModelFacts
function model_file.write(file, kind, model, facts)
   file:put("format", kind.format)
   file:put("format_version", kind.version)
   file:put("description", model_file.describe(model, facts))
   for _, entry in ipairs(module.base.state(model)) do
      if entry.name:find "/" then
         errors.raise('save: the name "%s" has a "/", which HDF5 does not allow', entry.name)
      end
      file:put(WEIGHTS .. "/" .. entry.name, entry.tensor)
   end
end

--- Writes the model, whole or not at all. Ranks other than 0 write nothing.
---@param model dpt.Module
---@param path string
---@param given? dpt.ModelFacts
function model_file.save(model, path, given)
   options.check("save: the path", path, "string")
   local known = model_file.facts_of(model)
   local facts = options.read("save", given, {
      classes = { "table", known.classes },
      preprocessing = { "table", known.preprocessing },
      scores = { "table", known.scores },
   })
   module.check_built(model, "save")
   if core.rank() == 0 then
      if not model.built and description.type_of(model) and module.base.state(model)[1] then
         local text = "the model has never run, so %s lacks the input shape that dpt.load needs"
         errors.warn(text, path)
      end
      local file <close> = core.hdf5_create(path)
      model_file.write(file, MODEL, model, facts)
      file:commit()
   end
end

--- Opens a model or a checkpoint. A checkpoint's checksum is verified before HDF5 reads any of it.
---@param path string
---@return dpt.core.Hdf5
function model_file.open(path)
   local found, explanation = core.file_format(options.check("the path", path, "string"))
   if found ~= "hdf5" and found ~= "unknown" then
      errors.raise("%s is not a model that dptlua saved: it is %s", path, explanation)
   end
   local is_whole, reason = core.hdf5_verify(path)
   if not is_whole and tostring(reason):sub(#path + 1):find "^ is " then
      errors.raise("%s", reason)
   end
   local file = core.hdf5_open(path)
   if not is_whole and model_file.kind_of(file) == model_file.CHECKPOINT then
      local _ <close> = file
      errors.raise("%s", reason)
   end
   return file
end

---@param file dpt.core.Hdf5
---@return dpt.FileKind?
function model_file.kind_of(file)
   local name = file:has_attribute "format" and file:text "format"
   for _, kind in ipairs { MODEL, model_file.CHECKPOINT } do
      if name == kind.format then
         return kind
      end
   end
end

---@param file dpt.core.Hdf5
---@param path string
---@return table facts
---@return dpt.FileKind kind
function model_file.read_facts(file, path)
   local kind = model_file.kind_of(file)
      or errors.raise("%s is an HDF5 file, but not a model that dptlua saved", path)
   local version = file:integer "format_version"
   if version > kind.version then
      local text = "%s has %s format version %d, and dptlua %s reads up to %d; upgrade dptlua"
      errors.raise(text, path, kind.format:match "%w+$", version, core.version, kind.version)
   end
   local facts = json.decode(file:text "description")
   if type(facts) ~= "table" then
      errors.raise("%s: the model's description is damaged", path)
   end
   return facts, kind
end

--- Reads every array before it changes any, so that a bad file leaves the model as it was.
---@param model dpt.Module
---@param file dpt.core.Hdf5
---@param path string
local function read_weights(model, file, path)
   local unclaimed, state, arrays = {}, module.base.state(model), {}
   for _, name in ipairs(file:list(WEIGHTS)) do
      unclaimed[name] = true
   end
   for index, entry in ipairs(state) do
      if not unclaimed[entry.name] then
         errors.raise('%s has no array "%s", which the model needs', path, entry.name)
      end
      unclaimed[entry.name], arrays[index] = nil, file:array(WEIGHTS .. "/" .. entry.name)
      local found, wanted = format.shape(arrays[index]:shape()), format.shape(entry.tensor:shape())
      if found ~= wanted then
         errors.raise(
            '%s: "%s" has shape %s, but the model has %s',
            path,
            entry.name,
            found,
            wanted
         )
      end
   end
   local spare = options.sorted_keys(unclaimed)[1]
   if spare then
      errors.raise('%s has an array "%s", for which the model has no place', path, spare)
   end
   for index, entry in ipairs(state) do
      local values <close> = arrays[index]
      entry.tensor:assign(values)
   end
end

--- Gives a model the arrays of a file that has the same names and shapes.
---@param model dpt.Module
---@param path string
---@return dpt.Module model
function model_file.load_weights(model, path)
   local file <close> = model_file.open(path)
   local facts = model_file.read_facts(file, path)
   if not model.built and facts.input_shape then
      module.base.initialize(model, facts.input_shape)
   end
   read_weights(model, file, path)
   return model
end

--- A saved model, in evaluation mode, with its `classes` and `preprocessing`.
---@param path string
---@return dpt.Module
function model_file.load(path)
   local file <close> = model_file.open(path)
   local facts = model_file.read_facts(file, path)
   local model = errors.about(path, function()
      local built = description.build(facts.architecture)
      if facts.input_shape then
         built:initialize(facts.input_shape)
      elseif file:list(WEIGHTS)[1] then
         errors.raise(
            "the model was saved before it had run; make it in your script, "
               .. "initialize it, and call model:load_weights(path)"
         )
      end
      return built
   end)
   read_weights(model, file, path)
   model_file.attach(model, facts)
   return model:eval()
end

return model_file
