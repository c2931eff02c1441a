--- Requests over HTTP, with retries and a progress bar.
local core = require "dptlua.core"
local environment = require "dptlua.environment"
local errors = require "dptlua.errors"
local format = require "dptlua.format"

local download = {}

local variable = environment.variable

local ATTEMPTS, FIRST_PAUSE = 4, 0.25
local PATIENCE_SECONDS, MAX_PATIENCE_SECONDS = 20, 86400
local MEGABYTE, BAR_LENGTH = 1 << 20, 30
local SECONDS_BETWEEN_BARS, SECONDS_BETWEEN_LINES = 0.1, 10

--- Worth another attempt: time-outs, a limit on the rate, and the server's own failures.
local TEMPORARY = { [408] = true, [429] = true }
local SERVER_ERROR = 500

---@class dpt.Request
---@field url string
---@field token string?
---@field title string? what to call it in the progress; without one, none is shown

--- The value in the first response that has the header, which may have been a redirect.
---@param response dpt.core.Response
---@param name string in lower case
---@return string?
function download.header(response, name)
   for key, value in response.headers:gmatch "\n([%w-]+):[ \t]*([^\r\n]*)" do
      if key:lower() == name then
         return value
      end
   end
end

--- A bar on a terminal, and a line now and then anywhere else. Small files show neither.
---@param title string?
---@return fun(response: dpt.core.Response)
local function progress_of(title)
   local next_at, has_bar = 0, false
   return function(response)
      local width, total = core.terminal_width(), response.total
      if response.is_over and has_bar then
         has_bar = false
         io.stdout:write("\r\27[K"):flush()
      end
      local is_large = (total or response.bytes) >= MEGABYTE
      if response.is_over or not (title and is_large) or core.clock() < next_at then
         return
      end
      next_at = core.clock() + (width > 0 and SECONDS_BETWEEN_BARS or SECONDS_BETWEEN_LINES)
      local amount = response.bytes // MEGABYTE .. (total and " of " .. total // MEGABYTE or "")
      local text = ("Downloading %s: %s MB"):format(title, amount)
      if width > 0 then
         local filled = total and math.min(BAR_LENGTH * response.bytes // total, BAR_LENGTH) or 0
         text = ("%s [%s%s]"):format(text, ("="):rep(filled), (" "):rep(BAR_LENGTH - filled))
         has_bar = true
         io.stdout:write("\r", text:sub(1, width - 1), "\27[K"):flush()
      else
         io.stderr:write(text, "\n")
      end
   end
end

---@return integer
local function patience()
   local seconds = tonumber(variable "HF_HUB_DOWNLOAD_TIMEOUT" or "") or 0
   return seconds > 0 and math.ceil(math.min(seconds, MAX_PATIENCE_SECONDS)) or PATIENCE_SECONDS
end

--- Tries until the server gives a final answer. A cut transfer goes on from where it stopped, and
--- one that made headway does not count as an attempt.
---@param transfer dpt.core.Transfer
---@param request dpt.Request
---@param check (fun(): string?)? says what is wrong with a body that seemed whole
---@return dpt.core.Response
local function persist(transfer, request, check)
   local show, attempt, offset, furthest = progress_of(request.title), 1, 0, 0
   while true do
      transfer:request {
         url = request.url,
         token = request.token,
         certificates = variable("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"),
         patience = patience(),
         offset = offset,
      }
      local response
      repeat
         response = transfer:advance()
         show(response)
      until response.is_over
      local status, failure = response.status, response.failure
      offset = response.bytes
      if not failure and (TEMPORARY[status] or status >= SERVER_ERROR) then
         failure = "the server answered with HTTP status " .. status
      elseif not failure and status // 100 == 2 and check then
         failure, offset = check(), 0
      end
      if not failure then
         return response
      elseif offset >= furthest + MEGABYTE then
         attempt, furthest = 1, offset
      elseif attempt == ATTEMPTS then
         -- The address may hold a password.
         local address = request.url:gsub("//[^/]*@", "//")
         local text = "cannot download %s, after %d attempts: %s"
         errors.raise(text, address, ATTEMPTS, format.printable(failure))
      end
      core.sleep(FIRST_PAUSE * 2 ^ (attempt - 1))
      attempt = attempt + 1
   end
end

--- Asks for the headers alone.
---@param request dpt.Request
---@return dpt.core.Response
function download.ask(request)
   local transfer <close> = core.transfer()
   return persist(transfer, request)
end

--- Writes the body to `path`, whole or not at all. `accept` judges the status.
---@param request dpt.Request
---@param path string
---@param verify fun(path: string) raises an error for a file that is not what was asked for
---@param accept fun(response: dpt.core.Response): boolean
---@return dpt.core.Response
function download.to_file(request, path, verify, accept)
   local transfer <close> = core.transfer(path)
   local temporary = transfer:temporary_path()
   local response = persist(transfer, request, function()
      local is_whole, reason = pcall(verify, temporary)
      reason = not is_whole and tostring(reason) or ""
      local _, last = reason:find(temporary, 1, true)
      return not is_whole and "what arrived" .. (last and reason:sub(last + 1) or ": " .. reason)
         or nil
   end)
   if accept(response) then
      transfer:commit()
   end
   return response
end

return download
