--- `dptlua inspect PATH`.
local checkpoint_state = require "dptlua.checkpoint.state"
local choose_flags = require "dptlua.commands.flags"
local core = require "dptlua.core"
local describe_data = require "dptlua.data.describe"
local dpt = require "dptlua"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local inference = require "dptlua.inference"
local inspect_keras = require "dptlua.keras.inspect"
local json = require "dptlua.json"
local keras_files = require "dptlua.keras.files"
local model_file = require "dptlua.model_file"
local paths = require "dptlua.paths"

local PREVIEW_SIZE, MAX_NAMES = 128, 20

---@param path string
---@return boolean
local function is_model(path)
   if not paths.is_file(path) or core.file_format(path) ~= "hdf5" then
      return false
   end
   local file <close> = model_file.open(path)
   return model_file.kind_of(file) ~= nil
end

---@param file dpt.core.Hdf5
local function print_position(file)
   local function no_tensor()
      return core.zeros({}, { device = "cpu" })
   end
   local state = checkpoint_state.decode(file:text "state", no_tensor)
   local rule = checkpoint_state.decode(file:text "optimizer", no_tensor).rule
   local place = state.epoch and "in epoch " .. state.epoch.number
      or "after epoch " .. #state.history
   print(
      ("At step %d, %s, with the optimizer %s; its checksum holds"):format(state.step, place, rule)
   )
   print(("Latest results: %s"):format(json.encode(state.results)))
end

--- A model that only its script can rebuild has just its arrays to show.
---@param path string
---@param file dpt.core.Hdf5
---@param facts table
local function print_layers(path, file, facts)
   local is_loaded, model = pcall(dpt.load, path)
   if is_loaded and facts.input_shape then
      return print(model:summary(facts.input_shape))
   elseif not is_loaded then
      print(("It cannot be loaded alone: %s"):format(model))
   end
   for _, name in ipairs(file:list "weights") do
      local array <close> = file:array("weights/" .. name)
      print(("%s %s"):format(format.printable(name), format.shape(array:shape())))
   end
end

---@param path string
local function inspect_model(path)
   local file <close> = model_file.open(path)
   local facts, kind = model_file.read_facts(file, path)
   print(("%s: a %s, format version %d"):format(path, kind.format, file:integer "format_version"))
   if kind == model_file.CHECKPOINT then
      print_position(file)
   end
   print_layers(path, file, facts)
   local names = facts.classes or {}
   if #names > 0 then
      local shown = format.printable(table.concat(names, ", ", 1, math.min(#names, MAX_NAMES)))
      print(("%d classes: %s%s"):format(#names, shown, #names > MAX_NAMES and ", ..." or ""))
   end
   print(("Preprocessing: %s"):format(json.encode(facts.preprocessing or {})))
end

---@param dataset dpt.Dataset
---@param args dpt.Args
local function draw_preview(dataset, args)
   local input = core.source_layout(dataset._source)[1]
   local size = args.size or input.dtype == "u8" and input.shape[1] == 0 and PREVIEW_SIZE
   if args.model then
      dataset = inference.preprocess(dataset, dpt.load(args.model))
   elseif size then
      dataset = dataset:map { dpt.transforms.resize(size) }
   end
   dataset:preview(args.preview)
   print(("Saved %s"):format(args.preview))
end

---@param ... string
return function(...)
   local args = dpt.cli("Show what a model, a checkpoint or a data set holds", {
      check = { false, help = "Decode every sample, and list the bad ones" },
      preview = { help = "Draw some samples into this PNG file" },
      model = { help = "Draw them after this model's preprocessing" },
   }, {
      arguments = { "path" },
      standard = choose_flags { "val_data", "size", "threads", data = true },
   }):parse { ... }
   if core.rank() > 0 then
      return
   elseif keras_files.holds_model(args.path) then
      return print(inspect_keras(args.path))
   elseif is_model(args.path) then
      return inspect_model(args.path)
   end
   local bad = 0
   local function list(problem)
      bad = bad + 1
      print(("Bad: %s"):format(format.printable(problem)))
   end
   local given = { data = args.path, collective = false, skip_bad = args.check and list or nil }
   local train, valid = dpt.data.open(args, given)
   describe_data { train, valid }
   if bad > 0 then
      errors.raise("%s cannot be read", format.plural(bad, "sample"))
   elseif args.check then
      print "Every sample can be read"
   end
   if args.preview then
      draw_preview(train, args)
   end
end
