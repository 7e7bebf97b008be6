import { openDB, type DBSchema } from 'idb';

export interface StoredFile {
  readonly id: string;
  readonly file: File;
}

interface Schema extends DBSchema {
  files: { key: number; value: StoredFile; indexes: { id: string } };
}

const database = await openDB<Schema>('uploader-files', 1, {
  upgrade: (db) => void db.createObjectStore('files', { autoIncrement: true }).createIndex('id', 'id'),
});

/** The incomplete files, oldest first. A checkpoint holds only plain data, so the files are stored here. */
export const fileStore = {
  add: (entries: readonly StoredFile[]) => Promise.all(entries.map((entry) => database.add('files', entry))),
  getAll: () => database.getAll('files'),
  get: async (id: string) => (await database.getFromIndex('files', 'id', id))?.file,
  async remove(id: string): Promise<void> {
    const key = await database.getKeyFromIndex('files', 'id', id);
    if (key !== undefined) await database.delete('files', key);
  },
};
