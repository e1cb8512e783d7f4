// The entry point of the page that reviews a project.

import { startPage } from "../review/page.js";
import { renderDocumentView, renderItemView, renderQueueView } from "./item_view.js";
import { renderDocumentsView, renderListView } from "./list_views.js";
import { createScores, renderPrecisionView } from "./precision_view.js";

const views = {
  queue: renderQueueView,
  item: renderItemView,
  list: renderListView,
  documents: renderDocumentsView,
  document: renderDocumentView,
  result: renderPrecisionView,
};
startPage(views, createScores);
