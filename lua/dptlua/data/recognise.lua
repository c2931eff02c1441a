--- Works out what data a path holds. The result is plain data, so that one rank can look for all.
local classes = require "dptlua.data.classes"
local containers = require "dptlua.data.containers"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local ilsvrc = require "dptlua.data.ilsvrc"
local lfs = require "dptlua.filesystem"
local paths = require "dptlua.paths"
local split_names = require "dptlua.data.split_names"

---@class dpt.SplitPlan
---@field kind "folders"|"list"|"records"|"arrays"|"cifar"|"idx"
---@field paths string[]
---@field names string[]? of the arrays
---@field inputs integer? how many of those are inputs
---@field label_bytes integer? CIFAR's
---@field prefix string? of the IDX files

---@class dpt.DataPlan
---@field train dpt.SplitPlan
---@field valid dpt.SplitPlan?
---@field class_names string[]?
---@field transforms dpt.Transform[]?

local LIST_EXTENSIONS = { txt = true, csv = true, tsv = true, list = true }
local CIFAR_IMAGE_BYTES, PROBED_FILES = 3072, 16

--- Folders that only wrap the data, as unpacking an archive leaves them.
local MAX_WRAPPERS = 4

---@param list string
---@param limit integer?
---@return string[]
local function listed_paths(list, limit)
   local source, files = core.open_paths(list, limit), {}
   for index = 1, core.source_count(source) do
      files[index] = core.source_name(source, index)
   end
   return files
end

---@param path string
---@param flags dpt.DataFlags
---@return dpt.DataPlan
local function of_list(path, flags)
   -- Lines that are not just paths are for the reader of image lists to judge.
   local is_read, first = pcall(listed_paths, path, 2)
   if is_read and containers.is_one(first[#first]) then
      local files = listed_paths(path)
      local has_heading = not containers.is_one(files[1])
         and not split_names.has_word(select(2, paths.split(files[1])))
      return containers.plan({ table.unpack(files, has_heading and 2 or 1) }, flags)
   end
   return { train = { kind = "list", paths = { path } } }
end

---@param path string
---@return dpt.DataPlan
local function of_ilsvrc(path)
   local config = ilsvrc.read(path)
   local size = config.crop_image_size
   return {
      train = { kind = "list", paths = { config.train_filelist } },
      valid = config.test_filelist and { kind = "list", paths = { config.test_filelist } },
      transforms = { size and { type = "resize", size = size } },
   }
end

---@param files string[]
---@param label_bytes integer
---@return dpt.SplitPlan?
local function cifar_split(files, label_bytes)
   return files[1] and { kind = "cifar", paths = files, label_bytes = label_bytes }
end

---@param path string
---@param flags dpt.DataFlags
---@return dpt.DataPlan
local function of_file(path, flags)
   local format, explanation = core.file_format(path)
   if ilsvrc.is_named(path) then
      return of_ilsvrc(path)
   elseif containers.is_one(path) then
      return containers.plan({ path }, flags)
   elseif path:find "idx%d%-ubyte[^/]*$" then
      errors.raise("%s is one of a set of IDX files; give their folder", path)
   elseif path:find "%.bin$" and format ~= "torch" then
      local is_hundred = lfs.attributes(path, "size") % (CIFAR_IMAGE_BYTES + 2) == 0
      return { train = cifar_split({ path }, is_hundred and 2 or 1) }
   elseif format ~= "unknown" then
      errors.raise("%s is %s", path, explanation)
   elseif core.is_image(path) then
      errors.raise("%s is one image; give class folders, or a list of files", path)
   end
   return of_list(path, flags)
end

--- A folder's visible entries.
---@class dpt.FolderView
---@field path string
---@field files string[] their names
---@field folders string[]
---@field has table<string, "file"|"directory">

---@param path string
---@return dpt.FolderView
local function look_into(path)
   local view = { path = path, files = {}, folders = {}, has = {} }
   for _, name in ipairs(paths.list(path)) do
      local mode = not name:find "^%."
         and name ~= "__MACOSX"
         and lfs.attributes(paths.join(path, name), "mode")
      if mode == "file" or mode == "directory" then
         view.has[name] = mode
         table.insert(mode == "file" and view.files or view.folders, name)
      end
   end
   return view
end

---@param view dpt.FolderView
---@param pattern string for names
---@return string[] paths
local function files_of(view, pattern)
   local found = {}
   for _, name in ipairs(view.files) do
      found[#found + 1] = name:find(pattern) and paths.join(view.path, name) or nil
   end
   return found
end

---@param view dpt.FolderView
---@return dpt.DataPlan?
local function of_idx(view)
   local function split(prefix)
      local is_there = files_of(view, "^" .. prefix .. "%-%a+[.-]idx%d%-ubyte")[1]
      return is_there and { kind = "idx", paths = { view.path }, prefix = prefix }
   end
   local valid = split "t10k" or split "test"
   if valid or split "train" then
      return { train = { kind = "idx", paths = { view.path }, prefix = "train" }, valid = valid }
   end
end

---@param view dpt.FolderView
---@return dpt.DataPlan?
local function of_cifar(view)
   if view.has.data_batch_1 == "file" or view.has.meta == "file" and view.has.train == "file" then
      local path = paths.join(view.path, view.has.meta and "train" or "data_batch_1")
      errors.raise("%s is %s", path, select(2, core.file_format(path)))
   end
   local is_hundred = view.has["train.bin"] ~= nil
   local label_bytes = is_hundred and 2 or 1
   local train = cifar_split(
      files_of(view, is_hundred and "^train%.bin$" or "^data_batch_%d+%.bin$"),
      label_bytes
   )
   local names =
      files_of(view, is_hundred and "^fine_label_names%.txt$" or "^batches%.meta%.txt$")[1]
   return train
      and {
         train = train,
         valid = cifar_split(
            files_of(view, is_hundred and "^test%.bin$" or "^test_batch%.bin$"),
            label_bytes
         ),
         class_names = names and classes.read_names(names),
      }
end

--- Whether a folder holds images itself, as a class does, and not data that is laid out further.
---@param path string
---@return boolean
local function holds_images(path)
   local files = files_of(look_into(path), "")
   for index = 1, math.min(#files, PROBED_FILES) do
      if core.is_image(files[index]) then
         return true
      end
   end
   return false
end

--- The folders or lists that are the splits. Beside "car" and "ship", "train" is a class.
---@param view dpt.FolderView
---@return string? train
---@return string? valid
local function find_split_entries(view)
   local lists = {}
   for _, name in ipairs(view.files) do
      lists[#lists + 1] = LIST_EXTENSIONS[name:lower():match "%.(%a+)$"] and name or nil
   end
   local entries = table.move(view.folders, 1, #view.folders, 1, {})
   table.move(lists, 1, #lists, #entries + 1, entries)
   local train, valid = split_names.of_entries(entries)
   if train and view.has[train] == "directory" and holds_images(paths.join(view.path, train)) then
      local listed, listed_valid = split_names.of_entries(lists)
      if listed then
         return listed, listed_valid
      end
   end
   local is_class = not valid and #view.folders > 1
   return not is_class and train or nil, valid
end

local of_path

---@param path string
---@param flags dpt.DataFlags
---@param depth integer of the wrappers so far
---@param is_split boolean?
---@return dpt.DataPlan
local function of_folder(path, flags, depth, is_split)
   local view = look_into(path)
   local plan = of_idx(view) or of_cifar(view)
   if plan then
      return plan
   end
   local train, valid = find_split_entries(view)
   if train and not is_split then
      plan = of_path(paths.join(path, train), flags, true)
      plan.valid = valid and of_path(paths.join(path, valid), flags, true).train or plan.valid
      return plan
   end
   -- A stray array, such as a mean image, may lie beside class folders.
   local files = containers.among(files_of(view, ""))
   if
      files[1]
      and (
         #view.folders == 0
         or #files > 1 and split_names.has_word(select(2, paths.split(files[1])))
      )
   then
      plan = (is_split and containers.plan or containers.plan_splits)(files, flags)
      containers.check_count(plan.train.paths)
      containers.check_count(plan.valid and plan.valid.paths or {})
      return plan
   end
   local only = #view.folders == 1 and not is_split and paths.join(path, view.folders[1])
   if only and depth < MAX_WRAPPERS and not holds_images(only) then
      return of_folder(only, flags, depth + 1)
   end
   return { train = { kind = "folders", paths = { path } } }
end

--- The files whose names match the last part of a path, in which `*` stands for anything.
---@param pattern string
---@return string[]
local function expand(pattern)
   local folder, name = paths.split(pattern)
   return files_of(look_into(folder), "^" .. name:gsub("[^%w*]", "%%%0"):gsub("%*+", ".*") .. "$")
end

---@param path string
---@param flags dpt.DataFlags
---@param is_split boolean? it is known to be one
---@return dpt.DataPlan
function of_path(path, flags, is_split)
   local mode, reason = lfs.attributes(path, "mode")
   if mode == "directory" then
      return of_folder(path, flags, 0, is_split)
   elseif mode then
      return of_file(path, flags)
   end
   local files = path:find "%*[^/]*$" and expand(path) or {}
   if #files == 0 then
      errors.raise("cannot open the data at '%s': %s", path, reason:match ".*': (.*)" or reason)
   end
   return containers.plan_splits(files, flags)
end

return of_path
