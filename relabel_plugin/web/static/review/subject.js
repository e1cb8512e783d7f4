// The run or the project under review.

import { callApi } from "./api.js";

export const subject = {};

export async function loadSubject() {
  Object.assign(subject, await callApi("subject"));
}
