--- Showing what several ranks have written as one text.
local merging = {}

-- An entry may give these names to anything.
local io, ipairs, table = io, ipairs, table

--- As "[rank 1] " or "[ranks 0, 2-5] ".
---@param ranks integer[] in order
---@return string
local function label(ranks)
   local spans = {}
   for index, rank in ipairs(ranks) do
      if ranks[index - 1] ~= rank - 1 then
         spans[#spans + 1] = ("%d"):format(rank)
      elseif ranks[index + 1] ~= rank + 1 then
         spans[#spans] = ("%s-%d"):format(spans[#spans], rank)
      end
   end
   return ("[%s %s] "):format(#ranks > 1 and "ranks" or "rank", table.concat(spans, ", "))
end

local is_mid_line = false

---@param file file*
---@param text string
local function write(file, text)
   file:write(text):flush()
   is_mid_line = file == io.stdout and text:sub(-1) ~= "\n"
end

--- Writes a text as it is if all ranks have it, and otherwise each different one under a label.
---@param file file*
---@param texts table<integer, string?> by rank
---@param size integer the number of ranks
function merging.show(file, texts, size)
   local different, ranks_of = {}, {}
   for rank = 0, size - 1 do
      local text = texts[rank]
      if text and not ranks_of[text] then
         different[#different + 1], ranks_of[text] = text, {}
      end
      table.insert(ranks_of[text] or {}, rank)
   end
   for _, text in ipairs(different) do
      if #ranks_of[text] == size then
         write(file, text)
      else
         local lines, prefix = { is_mid_line and "\n" or "" }, label(ranks_of[text])
         for line in (text:gsub("\n$", "") .. "\n"):gmatch "[^\n]*\n" do
            lines[#lines + 1] = prefix .. line
         end
         write(file, table.concat(lines))
      end
   end
end

return merging
