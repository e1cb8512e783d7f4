// The entry point of the page that reviews a run.

import { startPage } from "../review/page.js";
import { renderGroupsView, renderGroupView } from "./group_views.js";
import { renderItemView, renderQueueView } from "./item_view.js";
import { renderListView } from "./list_view.js";
import { createScores } from "./progress.js";
import { renderResultView } from "./result_view.js";

const views = {
  queue: renderQueueView,
  item: renderItemView,
  list: renderListView,
  groups: renderGroupsView,
  group: renderGroupView,
  result: renderResultView,
};
startPage(views, createScores);
