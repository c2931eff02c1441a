--- A folder of checkpoints: their names, finding the newest whole one, and removing old ones.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local lfs = require "dptlua.filesystem"
local paths = require "dptlua.paths"

local store = {}

local BEST = "best.h5"

---@param folder string
---@param step integer
---@return string
local function path_of(folder, step)
   return ("%s/step-%08d.h5"):format(folder, step)
end

--- Newest first.
---@param folder string
---@return { path: string, step: integer }[]
local function list(folder)
   local found = {}
   for _, name in ipairs(paths.list(folder)) do
      local step = math.tointeger(name:match "^step%-(%d+)%.h5$")
      found[#found + 1] = step and { path = folder .. "/" .. name, step = step }
   end
   table.sort(found, function(a, b)
      return a.step > b.step
   end)
   return found
end

---@param a string
---@param b string
---@return boolean
function store.is_same_file(a, b)
   local first, second = lfs.attributes(a) or {}, lfs.attributes(b) or {}
   return first.dev == second.dev and first.ino == second.ino
end

--- Removes what a killed process left half written. The caller holds the run folder's lock.
---@param folder string
function store.sweep(folder)
   for _, name in ipairs(paths.list(folder)) do
      if name:find "%.%d+%.partial$" or name:find "%.h5%.link$" or name:find "%.jsonl?%.draft$" then
         os.remove(folder .. "/" .. name)
      end
   end
end

--- The newest checkpoint whose checksum holds. It is an error if there are only damaged ones.
---@param folder string
---@param warn fun(text: string)
---@return string? path
---@return string[] damaged those that are newer
function store.newest(folder, warn)
   local damaged = {}
   for _, entry in ipairs(list(folder)) do
      local is_whole, reason = core.hdf5_verify(entry.path)
      if is_whole then
         return entry.path, damaged
      end
      damaged[#damaged + 1] = entry.path
      warn(("skipping a checkpoint: %s"):format(reason))
   end
   if #damaged > 0 then
      local text =
         "%s has no whole checkpoint left; remove it to start afresh, or choose another --out"
      errors.raise(text, folder)
   end
   return nil, damaged
end

--- Writes the checkpoint of a step, and then removes all but the newest `keep`.
---@param folder string
---@param step integer
---@param request dpt.CheckpointRequest
---@param write fun(path: string)
function store.save(folder, step, request, write)
   local path, best = path_of(folder, step), folder .. "/" .. BEST
   if request.best then
      -- The best comes first, so that no checkpoint tells of a best file that was never written.
      write(best)
      local link = path .. ".link"
      os.remove(link)
      if not (lfs.link(best, link) and os.rename(link, path)) then
         write(path)
      end
   else
      write(path)
   end
   for index, entry in ipairs(request.keep and list(folder) or {}) do
      if index > request.keep then
         os.remove(entry.path)
      end
   end
end

return store
