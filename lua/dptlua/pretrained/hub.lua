--- Models on the Hugging Face Hub. The cache has the layout of Hugging Face's own client, so each
--- finds what the other has downloaded.
local core = require "dptlua.core"
local download = require "dptlua.pretrained.download"
local environment = require "dptlua.environment"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local lfs = require "dptlua.filesystem"
local paths = require "dptlua.paths"
local published = require "dptlua.pretrained.published"
local scope = require "dptlua.scope"

local hub = {}

local expand, variable = environment.expand_home, environment.variable

local NOT_FOUND = 404
local DENIED = { [401] = true, [403] = true }

---@class dpt.HubModel
---@field source string as it was given
---@field name string
---@field revision string
---@field folder string of the cache

---@param source string
---@return boolean
function hub.names(source)
   return source:find "^hf:" ~= nil
end

---@return string
local function home()
   local caches = variable "XDG_CACHE_HOME" or (variable "HOME" or ".") .. "/.cache"
   return variable "HF_HOME" or caches .. "/huggingface"
end

--- Each part also names a file in the cache, so none may lead out of it.
---@param part string?
---@return boolean
local function is_plain(part)
   return part ~= nil and part:find "^[%w_][%w_.-]*$" ~= nil and not part:find "%-%-"
end

---@param source string
---@param cache string?
---@return dpt.HubModel
local function parse(source, cache)
   local name, revision = source:match "^hf:(.*)@([^@]*)$"
   name, revision = name or source:sub(#"hf:" + 1), revision or "main"
   local owner, model = name:match "^(.*)/(.*)$"
   if not (is_plain(model or name) and is_plain(owner or name) and is_plain(revision)) then
      local text = '"%s" is not the name of a model, as hf:OWNER/NAME or hf:OWNER/NAME@REVISION is'
      errors.raise(text, format.printable(source))
   end
   cache = expand(cache or variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") or home() .. "/hub")
   local folder = paths.join(cache, "models--" .. name:gsub("/", "--"))
   return { source = source, name = name, revision = revision, folder = folder }
end

---@return string?
local function token()
   local file = expand(variable "HF_TOKEN_PATH" or home() .. "/token")
   local text = variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
      or paths.is_file(file) and paths.read_text(file)
   if not text or not text:find "%S" then
      return nil
   end
   return text:match "^%s*(%g+)%s*$"
      or errors.raise "the Hugging Face token has a space or an odd character in it; see HF_TOKEN"
end

---@return boolean
local function is_offline()
   local setting = (variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE") or ""):lower()
   return setting == "1" or setting == "true" or setting == "yes" or setting == "on"
end

---@param model dpt.HubModel
---@param file string
---@return dpt.Request
local function request_for(model, file)
   local endpoint = (variable "HF_ENDPOINT" or "https://huggingface.co"):gsub("/+$", "")
   local url = ("%s/%s/resolve/%s/%s"):format(endpoint, model.name, model.revision, file)
   return { url = url, token = token() }
end

--- The Hub gives the same answer for a private model as for none.
---@param model dpt.HubModel
---@param response dpt.core.Response
local function refuse(model, response)
   local status = response.status
   local said = download.header(response, "x-error-message")
   local advice = status == NOT_FOUND
         and ("the Hub has no model of that name and revision, or it has no %s"):format(
            published.WEIGHTS
         )
      or DENIED[status] and "the Hub has no model of that name, or it needs a valid HF_TOKEN"
      or "the Hub refused the request"
   local detail = said and ": " .. format.printable(said) or ""
   errors.raise("%s: %s (HTTP status %d%s)", model.source, advice, status, detail)
end

---@param response dpt.core.Response
---@return string?
local function commit_of(response)
   return (download.header(response, "x-repo-commit") or ""):match "^%x+$"
end

---@param path string
---@param text string
local function write_whole(path, text)
   paths.make_folders((paths.split(path)))
   local temporary = ("%s.%x.partial"):format(path, math.floor(core.clock() * 1e9))
   local file, reason = io.open(temporary, "wb")
   local is_done = file and file:write(text) and file:close() and os.rename(temporary, path)
   if not is_done then
      os.remove(temporary)
      errors.raise("cannot write %s", reason or path)
   end
end

--- The commit that the cache has for the revision.
---@param model dpt.HubModel
---@return string
local function cached_commit(model)
   local reference = model.folder .. "/refs/" .. model.revision
   local commit = paths.is_file(reference) and paths.read_text(reference):match "^%s*(.-)%s*$"
   return commit and is_plain(commit) and commit or model.revision
end

--- Where a file is kept, and where the cache notes that the model has none.
---@param model dpt.HubModel
---@param commit string
---@param file string
---@return string path
---@return string absence
local function places(model, commit, file)
   local within = "/" .. commit .. "/" .. file
   return model.folder .. "/snapshots" .. within, model.folder .. "/.no_exist" .. within
end

--- Whether the cache has the weights and all that goes with them.
---@param model dpt.HubModel
---@param commit string
---@return boolean
local function is_complete(model, commit)
   local weights, config = places(model, commit, published.WEIGHTS), published.CONFIG
   for _, file in ipairs { config, published.PREPROCESSOR } do
      local path, absence = places(model, commit, file)
      if not (paths.is_file(path) or paths.is_file(absence)) then
         return false
      elseif
         file == config
         and paths.is_file(path)
         and published.read_json(path).pretrained_cfg
      then
         break -- timm's has the preprocessing too
      end
   end
   return paths.is_file(weights)
end

---@param model dpt.HubModel
---@param commit string
---@param file string
---@param is_quiet boolean?
local function fetch(model, commit, file, is_quiet)
   local path, absence = places(model, commit, file)
   if paths.is_file(path) then
      return
   end
   local request, is_weights = request_for(model, file), file == published.WEIGHTS
   request.title = not is_quiet and model.name or nil
   local verify = is_weights and core.array_names or published.read_json
   download.to_file(request, path, verify, function(response)
      if response.status == NOT_FOUND and not is_weights then
         write_whole(absence, "")
         return false
      elseif response.status // 100 ~= 2 then
         refuse(model, response)
      elseif (commit_of(response) or commit) ~= commit and commit ~= model.revision then
         errors.raise("%s changed on the Hub during the download; try again", model.source)
      end
      return true
   end)
end

--- The cache's folder with the model's files, which are downloaded unless they are there.
---@param source string
---@param settings { cache: string?, quiet: boolean? }
---@return string
function hub.folder(source, settings)
   local model = parse(source, settings.cache)
   local commit = cached_commit(model)
   if is_complete(model, commit) then
      return model.folder .. "/snapshots/" .. commit
   elseif is_offline() then
      local text =
         "%s is not in the cache (%s), or not whole, and HF_HUB_OFFLINE forbids a download"
      errors.raise(text, source, model.folder)
   end
   local answer = download.ask(request_for(model, published.WEIGHTS))
   if answer.status // 100 ~= 2 then
      refuse(model, answer)
   end
   commit = commit_of(answer) or model.revision
   local snapshot = model.folder .. "/snapshots/" .. commit
   paths.make_folders(snapshot)
   local _ <close> = scope.on_exit(function()
      for _, folder in ipairs { snapshot, model.folder .. "/snapshots", model.folder } do
         lfs.rmdir(folder) -- if a failure has left it empty
      end
   end)
   fetch(model, commit, published.CONFIG)
   fetch(model, commit, published.PREPROCESSOR)
   published.read_config(snapshot, source) -- refuses other kinds of model before the large file
   fetch(model, commit, published.WEIGHTS, settings.quiet)
   if commit ~= cached_commit(model) then
      write_whole(model.folder .. "/refs/" .. model.revision, commit)
   end
   return snapshot
end

return hub
