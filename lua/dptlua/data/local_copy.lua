--- Copies of data files on a disk of the host, which last as long as the process.
---
--- The first rank of a host copies, and the others link to its files. So each has a folder to
--- remove when it ends, and a lock on it, by which a later job knows what a killed one has left.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local lfs = require "dptlua.filesystem"
local paths = require "dptlua.paths"

local PIECE_BYTES = 1 << 22

--- This process's folders. A process can take its own locks, so those do not show which are in use.
---@type table<string, table>
local own = {}

---@param folder string
local function remove(folder)
   for _, name in ipairs(paths.list(folder)) do
      os.remove(folder .. "/" .. name)
   end
   lfs.rmdir(folder)
end

---@param cache string
local function sweep(cache)
   for _, name in ipairs(paths.list(cache)) do
      local is_other = name:find "^dptlua%-%x+%-%d+$" and not own[name]
      local lock <close> = is_other and io.open(paths.join(cache, name) .. "/.lock", "r+") or nil
      if lock and lfs.lock(lock, "w") then
         remove(paths.join(cache, name))
      end
   end
end

---@param cache string
---@param name string
---@return string folder
local function claim(cache, name)
   local folder = paths.join(cache, name)
   paths.make_folders(folder)
   local lock, reason = io.open(folder .. "/.new", "w")
   if not lock then
      errors.raise("cannot write %s", reason)
   end
   lfs.lock(lock, "w")
   os.rename(folder .. "/.new", folder .. "/.lock")
   own[name] = setmetatable({ lock = lock }, {
      __gc = function()
         remove(folder)
      end,
   })
   return folder
end

---@param from string
---@param to string
local function copy(from, to)
   local function check(result, reason)
      if result == nil and reason then
         errors.raise("cannot copy %s to %s: %s", from, to, reason)
      end
      return result
   end
   local source <close> = check(io.open(from, "rb"))
   local target <close> = check(io.open(to, "wb"))
   local piece = check(source:read(PIECE_BYTES))
   while piece do
      check(target:write(piece))
      piece = check(source:read(PIECE_BYTES))
   end
   check(target:flush())
end

--- Returns the paths of the copies.
---@param files string[] in which a path may be repeated
---@param cache string
---@param is_shared boolean all ranks are making this call
---@return string[]
return function(files, cache, is_shared)
   local random <close> = assert(io.open("/dev/urandom", "rb"))
   local job = ("%x"):format((string.unpack("I6", random:read(6))))
   job = is_shared and core.broadcast_text("naming the cache", job) or job
   local stem, is_copier = "dptlua-" .. job .. "-", not is_shared or core.local_rank() == 0
   if is_copier then
      sweep(cache)
   end
   local folder, names, results = claim(cache, stem .. core.rank()), {}, {}
   core.progress_begin(core.rank() == 0 and "Copying to " .. cache or nil)
   for index, file in ipairs(files) do
      local is_new = not names[file]
      names[file] = names[file] or index .. "-" .. select(2, paths.split(file))
      results[index] = folder .. "/" .. names[file]
      if is_new and is_copier then
         copy(file, results[index])
         core.progress_note(index, #files, "arrays")
      end
   end
   for position, local_rank in ipairs(is_shared and dist.allgather(core.local_rank()) or {}) do
      for _, name in pairs(local_rank == 0 and not is_copier and names or {}) do
         lfs.link(
            ("%s/%s"):format(paths.join(cache, stem .. position - 1), name),
            folder .. "/" .. name
         )
      end
   end
   if is_shared then
      dist.barrier()
   end
   return results
end
