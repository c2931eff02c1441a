--- A job's configuration: its file, the changes that the command line makes, and its keys.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local on_first_rank = require "dptlua.first_rank"
local options = require "dptlua.options"
local paths = require "dptlua.paths"
local yaml = require "dptlua.config.yaml"

local config = {}

---@type dpt.OptionKind
local SECTION = {
   "a section of keys",
   function(value)
      return type(value) == "table" and value[1] == nil
   end,
}

local ANYTHING = { "anything" }

---@type table<string, dpt.OptionRule>
local TOP = {
   description = ANYTHING,
   output_dir = { "path" },
   data = { SECTION, required = true },
   model = { SECTION, required = true },
   optimizer = { SECTION, required = true },
   training = { SECTION, required = true },
   device = { SECTION },
}

---@type table<string, dpt.OptionRule>
local TRAINING = {
   batch_size = { "count", required = true },
   n_epochs = { "count", required = true },
   loss = {
      {
         "a name, or a section with a name and options",
         function(value)
            return type(value) == "string" or SECTION[2](value)
         end,
      },
      "categorical_crossentropy",
   },
   metrics = { "list" },
   lr_warmup_epochs = { "nonnegative", 0 },
   lr_schedule = { "list", {} },
   grad_accum_steps = { "count" },
}

--- All but the first tune TensorFlow, and have no counterpart here.
---@type table<string, dpt.OptionRule>
local DEVICE = {
   intra_threads = { "whole" },
   inter_threads = ANYTHING,
   blocktime = ANYTHING,
   affinity = ANYTHING,
}

--- Carries out one `--set key.path=value`.
---@param document table
---@param change string
---@return table changed
local function set(document, change)
   local place, text = change:match "^([^=]+)=(.*)$"
   if not place or ("." .. place .. "."):find("..", 1, true) then
      errors.raise("--set takes key.path=value, as in training.n_epochs=3, not '%s'", change)
   end
   local root = { document }
   local holder, last = root, 1 ---@type table, string|integer
   for key in place:gmatch "[^.]+" do
      local inner = holder[last]
      if inner ~= nil and type(inner) ~= "table" then
         errors.raise("--set %s: %s has a value, and no keys", place, last)
      end
      -- A copy, since an alias may share the table.
      holder[last] = config.without(inner or {})
      holder, last = holder[last], inner and inner[1] and math.tointeger(key) or key
   end
   holder[last] = yaml.decode(text, "--set " .. place)
   return root[1]
end

--- A copy of a section, less some keys.
---@param section table
---@param ... string
---@return table
function config.without(section, ...)
   local copy = options.merge({}, section)
   for _, key in ipairs { ... } do
      copy[key] = nil
   end
   return copy
end

---@class dpt.Config
---@field path string
---@field description any
---@field output_dir string?
---@field data table
---@field model table
---@field optimizer table
---@field training table
---@field device table

--- Collective. Checks the keys that every job has; the parts check their own sections.
---@param path string
---@param changes string[]
---@return dpt.Config
function config.read(path, changes)
   local text = on_first_rank("reading " .. path, function()
      return paths.read_text(path)
   end)
   local document = options.check(path .. ": the file", yaml.decode(text, path), SECTION)
   for _, change in ipairs(changes) do
      document = set(document, change)
   end
   local job = options.read(path, document, TOP)
   job.training = options.read(path .. ": training", job.training, TRAINING)
   job.device = options.read(path .. ": device", job.device, DEVICE)
   job.path = path
   return job
end

--- A path with `$NAME`, `${NAME}` and a leading `~` replaced.
---@param job dpt.Config
---@param key string names it in errors
---@param path string?
---@return string?
function config.expand(job, key, path)
   local function value_of(name)
      return os.getenv(name)
         or errors.raise("%s: %s uses $%s, which is not set", job.path, key, name)
   end
   return path
      and path:gsub("^~/", "${HOME}/"):gsub("%$({?)([%a_][%w_]*)(}?)", function(open, name, close)
         return (open == "" or close ~= "") and value_of(name) .. (open == "" and close or "")
      end) --[[@as string]]
end

--- Calls the function that a user's Lua file returns with the section's other keys.
---@param job dpt.Config
---@param key "data"|"model"
---@return any ...
function config.call_script(job, key)
   local path = paths.join(
      paths.split(job.path),
      config.expand(job, key .. ".name", job[key].name) --[[@as string]]
   )
   local chunk, reason = loadfile(path, "t")
   local make = chunk and chunk()
      or not chunk and errors.raise("%s: %s.name: %s", job.path, key, reason)
   if type(make) ~= "function" then
      errors.raise(
         "%s must return a function of the %s section, not %s",
         path,
         key,
         core.describe(make)
      )
   end
   ---@cast make function
   return make(config.without(job[key], "name"))
end

--- The entry of `known` that a section's name stands for, in any case; nil for a Lua file.
---@param job dpt.Config
---@param key string
---@param known table<string, any>
---@return string?
function config.choose(job, key, known)
   local name = options.check(("%s: %s.name"):format(job.path, key), job[key].name, "string")
   local names = options.sorted_keys(known)
   for _, candidate in ipairs(names) do
      if candidate:lower() == name:lower() then
         return candidate
      end
   end
   if key == "optimizer" or not name:find "%.lua$" then
      errors.raise('%s: %s.name is "%s"; %s', job.path, key, name, core.hint(name, names))
   end
end

return config
