--- Reads the README and the pages under docs/.
local files = require "support.files"
local process = require "support.process"

local manual = {}

--- Their paths, from the root of the repository.
---@type string[]
manual.pages = { "README.md" }
for _, name in ipairs(files.list(files.root .. "/docs")) do
   manual.pages[#manual.pages + 1] = name:find "%.md$" and "docs/" .. name or nil
end

---@param page string
---@return { place: string, language: string, code: string }[]
function manual.code_blocks(page)
   local text, blocks = files.read(files.root .. "/" .. page), {}
   for position, language, code in text:gmatch "()```([^\n]*)\n(.-)```" do
      local place = ("%s:%d"):format(page, process.count(text:sub(1, position), "\n") + 1)
      blocks[#blocks + 1] = { place = place, language = language, code = code }
   end
   return blocks
end

--- A page without its code blocks.
---@param page string
---@return string
function manual.prose(page)
   return (files.read(files.root .. "/" .. page):gsub("```.-```", ""))
end

return manual
