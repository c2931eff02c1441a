--- Takes over `print`, `io.write` and `io.flush`.
local capture = {}

-- An entry may give these names to anything.
local error, io, math, select, table, tostring, type =
   error, io, math, select, table, tostring, type

local write, flush = io.write, io.flush

---@type fun(text: string)? nil between entries
local listener

--- The pieces of a line that has not ended.
---@type string[]
local unended = {}

local function hand_over()
   local text = table.concat(unended)
   unended = {}
   if text ~= "" then
      (listener or write)(text)
   end
end

---@param text string
local function add(text)
   unended[#unended + 1] = text
   if text:sub(-1) == "\n" or not listener then
      hand_over()
   end
end

---@param ... any
local function captured_print(...)
   local texts = table.pack(...)
   for index = 1, texts.n do
      texts[index] = tostring(texts[index])
   end
   add(table.concat(texts, "\t") .. "\n")
end

---@param ... any
---@return file*?, string?
local function captured_write(...)
   if io.output() ~= io.stdout then
      return write(...)
   end
   local texts = { ... }
   for index = 1, select("#", ...) do
      local kind = type(texts[index])
      if kind ~= "string" and kind ~= "number" then
         error(("bad argument #%d to 'write' (string expected, got %s)"):format(index, kind), 2)
      elseif math.type(texts[index]) == "float" then
         texts[index] = ("%.14g"):format(texts[index])
      end
   end
   add(table.concat(texts))
   return io.stdout
end

local function captured_flush()
   hand_over()
   return flush()
end

function capture.install()
   _G.print, io.write, io.flush = captured_print, captured_write, captured_flush -- luacheck: ignore
end

--- Gives the former listener the rest of its text, and this one what is written from now on: whole
--- lines, unless they are flushed sooner.
---@param next_listener fun(text: string)?
function capture.listen(next_listener)
   hand_over()
   listener = next_listener
end

return capture
