// Opens a template's file, for the editor and for reading with it.

import { upload } from "./common.js";

export async function readTemplate(file) {
  const opened = await new Response(file).json().catch(() => null);
  if (!Array.isArray(opened?.regions) || !opened.regions.every((region) => region?.box?.length === 4)) {
    throw new Error(`${file.name} is not a template: it needs regions, each with a box.`);
  }
  return opened;
}

// A page cannot open a path, and shows only some formats.
export const holdsItsForm = (template) => /^data:image\/(png|jpeg|webp|gif|bmp)[;,]/.test(template.reference ?? "");

// The server's picture of the form may be smaller than the one on which the boxes were measured.
export async function withForm(template, form) {
  const { reference, page_size: size } = await upload("v1/template", { image: form });
  return { ...template, page_size: template.page_size ?? size, reference };
}
