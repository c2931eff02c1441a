--- The manual's links, and the files of the repository that it names.
local files = require "support.files"
local manual = require "support.manual"

local OUR_FOLDERS = " .ci cmake examples include lua src tests "

--- TensorBoard's, which only look like paths.
local TAGS = { ["examples/sec"] = true }

--- The anchors that GitHub gives to a page's headings.
local function anchors_of(page)
   local anchors = {}
   for title in ("\n" .. manual.prose(page)):gmatch "\n#+ ([^\n]+)" do
      anchors[title:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
   end
   return anchors
end

local function resolves(page, link)
   local path, anchor = link:match "^([^#]*)#?(.*)$"
   local target = path == "" and page or (page:match "^.*/" or "") .. path
   return files.exists(files.root .. "/" .. target)
      and (anchor == "" or anchors_of(target)[anchor] == true)
end

it("tells a broken link from a whole one", function()
   assert.is_true(resolves("docs/data.md", "../README.md#limits"))
   assert.is_false(resolves("docs/data.md", "README.md"))
   assert.is_false(resolves("docs/data.md", "#no-such-heading"))
end)

for _, page in ipairs(manual.pages) do
   it(page .. " leads only to what exists", function()
      local prose, broken = manual.prose(page), {}
      for link in prose:gsub("`[^`]*`", ""):gmatch "%]%((.-)%)" do
         if not link:find "^https://" and not resolves(page, link) then
            table.insert(broken, link)
         end
      end
      for path, folder in prose:gmatch "`(([%w.]+)/[%w_./-]+)`" do
         local is_ours = OUR_FOLDERS:find(" " .. folder .. " ", 1, true) and not TAGS[path]
         if is_ours and not files.exists(files.root .. "/" .. path) then
            table.insert(broken, path)
         end
      end
      assert.same({}, broken)
   end)
end

it("has each page in the README's table", function()
   local contents = manual.prose("README.md"):match "\n## Manual\n.*"
   for _, page in ipairs { table.unpack(manual.pages, 2) } do
      assert(contents:find("(" .. page .. ")", 1, true), page .. " is missing")
   end
end)
