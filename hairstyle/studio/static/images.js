// An image is a URL or a Blob. Blobs can be saved to IndexedDB, so the state holds them and not their URLs.

const objectUrls = new WeakMap();

export function getImageUrl(image) {
  if (typeof image === "string") return image;
  if (!objectUrls.has(image)) objectUrls.set(image, URL.createObjectURL(image));
  return objectUrls.get(image);
}

export function revokeImageUrl(image) {
  URL.revokeObjectURL(objectUrls.get(image));
  objectUrls.delete(image);
}

export async function loadImage(image) {
  const element = Object.assign(new Image(), { src: getImageUrl(image) });
  await element.decode();
  return element;
}
