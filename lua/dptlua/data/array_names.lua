--- Chooses the arrays of a file, or the npy files of a folder, that hold the samples.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local paths = require "dptlua.paths"
local split_names = require "dptlua.data.split_names"

local array_names = {}

local FEATURES = { "features", "x", "images", "image", "inputs", "data", "arr_0" }
local LABELS = { "labels", "y", "label", "targets", "arr_1" }
local MAX_NAMES_SHOWN = 20

--- Where an array's name may have its split's.
local FORMS = { "NAME_SPLIT", "SPLIT_NAME", "SPLIT/NAME", "NAME/SPLIT", "SPLITNAME" }

--- Such a group is laid out in some other way than as several inputs.
---@param members string[]
---@return boolean
local function has_roles(members)
   for _, member in ipairs(members) do
      local name = member:lower():match "[^/]*$"
      if split_names.has_word(name) or name == "y" or name:find "^labels?$" then
         return true
      end
   end
   return false
end

--- The array of that name, or the members of that group; the usual names match in any case.
---@param held string[] sorted
---@param wanted string
---@param is_exact boolean
---@return string[]?
local function find(held, wanted, is_exact)
   local found = {}
   for _, name in ipairs(held) do
      local compared = is_exact and name or name:lower()
      if compared == wanted then
         return { name }
      end
      found[#found + 1] = compared:sub(1, #wanted + 1) == wanted .. "/" and name or nil
   end
   return found[1] and (is_exact or not has_roles(found)) and found or nil
end

---@param held string[]
---@param form string
---@param given string?
---@param usual string[]
---@return string[]?
local function find_role(held, form, given, usual)
   for _, name in ipairs(given and { (given:gsub("^/", "")) } or usual) do
      local found = find(held, (form:gsub("NAME", { NAME = name })), given ~= nil)
      if found then
         return found
      end
   end
end

---@class dpt.ArrayChoice
---@field inputs string[]
---@field targets string[]?

---@param held string[]
---@param form string
---@param flags dpt.DataFlags
---@return dpt.ArrayChoice?
local function choose(held, form, flags)
   local inputs = find_role(held, form, flags.features_name, FEATURES)
   return inputs and { inputs = inputs, targets = find_role(held, form, flags.labels_name, LABELS) }
end

---@param held string[]
---@param flags dpt.DataFlags
---@return dpt.ArrayChoice? train
---@return dpt.ArrayChoice? valid
local function choose_splits(held, flags)
   local function find_split(word)
      for _, form in ipairs(FORMS) do
         local choice = choose(held, (form:gsub("SPLIT", word)), flags)
         if choice then
            return choice
         end
      end
   end
   local train, valid = find_split "train" or choose(held, "NAME", flags), nil
   for _, word in ipairs(train and split_names.VALID or {}) do
      valid = valid or find_split(word)
   end
   return train, valid
end

--- Data without labels is accepted only if there is no other array that might be them.
---@param held string[]
---@param flags dpt.DataFlags
---@param contents string says what is held, for messages
---@return dpt.ArrayChoice train
---@return dpt.ArrayChoice? valid
local function require_splits(held, flags, contents)
   local train, valid = choose_splits(held, flags)
   train = train or #held == 1 and not flags.features_name and { inputs = held } or nil
   local text = 'there is no array "%s"; give --%s one of those that %s'
   if not train then
      errors.raise(text, flags.features_name or FEATURES[1], "features-name", contents)
   end
   ---@cast train dpt.ArrayChoice
   local is_complete = train.targets and (not valid or valid.targets)
   local inputs = #train.inputs + (valid and #valid.inputs or 0)
   if not is_complete and (flags.labels_name or #held > inputs and not flags.features_name) then
      errors.raise(text, flags.labels_name or LABELS[1], "labels-name", contents)
   end
   if train.inputs[1] == "arr_0" and #held > 2 and not flags.features_name then
      errors.warn("only arr_0 and arr_1 are used of what %s", contents)
   end
   return train, valid
end

---@param choice dpt.ArrayChoice?
---@param files string[]
---@param locate fun(file: string, name: string): string, string
---@return dpt.SplitPlan?
local function plan_of(choice, files, locate)
   if not choice then
      return nil
   end
   local plan = { kind = "arrays", paths = {}, names = {}, inputs = #choice.inputs }
   local names, targets = { table.unpack(choice.inputs) }, choice.targets or {}
   table.move(targets, 1, #targets, #names + 1, names)
   for _, file in ipairs(files) do
      for field, name in ipairs(names) do
         plan.paths[#plan.paths + 1], plan.names[field] = locate(file, name)
      end
   end
   return plan
end

--- HDF5, npz or safetensors files that all hold the arrays that the first does.
---@param files string[]
---@param flags dpt.DataFlags
---@return dpt.DataPlan
function array_names.in_files(files, flags)
   local held, listing = core.array_names(files[1])
   local train, valid = require_splits(held, flags, ("%s holds: %s"):format(files[1], listing))
   local function locate(file, name)
      return file, name
   end
   return { train = plan_of(train, files, locate), valid = plan_of(valid, files, locate) }
end

--- npy files in one folder, which are taken as the arrays of one file.
---@param files string[]
---@param flags dpt.DataFlags
---@return dpt.DataPlan
function array_names.of_npy(files, flags)
   local held, file_of = {}, {}
   for index, file in ipairs(files) do
      held[index] = select(2, paths.split(file)):gsub("%.npy$", "")
      if file_of[held[index]] then
         local text = "%s and %s have one name; npy files cannot be joined, but npz files can"
         errors.raise(text, file_of[held[index]], file)
      end
      file_of[held[index]] = file
   end
   local contents = ("%s holds as npy files: %s"):format(
      paths.split(files[1]),
      table.concat(held, ", ", 1, math.min(#held, MAX_NAMES_SHOWN))
   )
   local train, valid = require_splits(held, flags, contents)
   local function locate(_, name)
      return file_of[name], ""
   end
   return { train = plan_of(train, { "" }, locate), valid = plan_of(valid, { "" }, locate) }
end

--- An npy file of features, and that of its labels if the name shows one beside it.
---@param file string
---@param flags dpt.DataFlags
---@return dpt.DataPlan
function array_names.of_one_npy(file, flags)
   local folder, name = paths.split(file)
   local plan = { kind = "arrays", paths = { file }, names = { "" }, inputs = 1 }
   local stems = { flags.labels_name }
   for _, features in ipairs(flags.labels_name and {} or FEATURES) do
      local first, last = name:lower():find("%f[%w]" .. features .. "%f[%W]")
      if not first and features == "x" then
         first, last = name:find "%f[%u]X%f[%W]"
      end
      for _, labels in ipairs(first and { "Y", table.unpack(LABELS) } or {}) do
         stems[#stems + 1] = name:sub(1, first - 1) .. labels .. name:sub(last + 1)
      end
   end
   for _, stem in ipairs(stems) do
      local path = paths.join(folder, stem:gsub("%.npy$", "") .. ".npy")
      if not plan.paths[2] and (flags.labels_name or paths.is_file(path)) then
         plan.paths[2], plan.names[2] = path, ""
      end
   end
   return { train = plan }
end

return array_names
