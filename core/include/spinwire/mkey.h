/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Memory keys on a ConnectX, and queues that copy between them.
 *
 * A memory key stands for memory that the card may use, and an address is an offset from a key's
 * start. An indirect key gathers pieces of other keys, and can add, check or strip a signature for
 * each block of data. Keys and queues work together only within one protection domain (PD), which
 * by default is the port's own.
 *
 * A queue or an indirect key is for one thread at a time, which may be a worker. Any threads may
 * use other keys at once. Closing the port destroys the keys and queues that are left, and their
 * handles must not be used again. The top of mlx5.h lists the errors that calls to a card share.
 */
#ifndef SPINWIRE_MKEY_H
#define SPINWIRE_MKEY_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * @struct spw_mkey
 * A memory key.
 */
struct spw_mkey;

/**
 * @struct spw_copyq
 * A queue on which the card configures indirect keys, and copies between keys.
 */
struct spw_copyq;

struct spw_mlx5_object;

/** What may be done through a key. Any key can be copied from. */
enum spw_mkey_access {
    SPW_MKEY_LOCAL_WRITE = 1,   /**< This card may write. */
    SPW_MKEY_REMOTE_WRITE = 2,  /**< A peer may write. It needs SPW_MKEY_LOCAL_WRITE. */
    SPW_MKEY_REMOTE_READ = 4,   /**< A peer may read. */
    SPW_MKEY_REMOTE_ATOMIC = 8, /**< A peer may use atomics. It needs SPW_MKEY_LOCAL_WRITE. */
    SPW_MKEY_WRITE = SPW_MKEY_LOCAL_WRITE | SPW_MKEY_REMOTE_WRITE, /**< The key can be copied to. */
};

/**
 * Pins some memory, and makes a key to it.
 * @param port The port's number.
 * @param key Receives the key.
 * @param memory Writable memory, which must stay mapped for as long as the key lives.
 * @param size Its length in bytes.
 * @param access Bits of enum spw_mkey_access.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL The address, the size or the access is wrong.
 * @retval -ENOMEM Too little memory may be locked.
 * @not_workers
 */
int spw_mkey_register(unsigned port, struct spw_mkey **key, void *memory, size_t size,
                      unsigned access);

/**
 * Makes a key as spw_mkey_register() does, in a PD of the app's own.
 * @param pd A PD from spw_mlx5_create_pd().
 * @param key Receives the key.
 * @param memory Writable memory, which must stay mapped for as long as the key lives.
 * @param size Its length in bytes.
 * @param access Bits of enum spw_mkey_access.
 * @return 0, -EINVAL if `pd` is not such a PD, or an error as for spw_mkey_register().
 * @not_workers
 */
int spw_mkey_register_in(struct spw_mlx5_object *pd, struct spw_mkey **key, void *memory,
                         size_t size, unsigned access);

/**
 * Makes a handle to a key that the app created with a raw CREATE_MKEY command, for use in layouts
 * and copies. The key's PD, range, access and tag are read only in this call. Destroying the handle
 * leaves the raw key.
 * @param raw The object from spw_mlx5_create().
 * @param key Receives the handle.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL The object is not a key, or the key has no memory, or has a signature or a
 *     cipher.
 * @not_workers
 */
int spw_mkey_wrap(struct spw_mlx5_object *raw, struct spw_mkey **key);

/** The options of spw_mkey_create(). */
struct spw_mkey_config {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** The entries of its longest layout, plus one if that is interleaved. The default is 4. */
    uint32_t entries;
    bool signatures;        /**< Its layouts may have a signature. */
    bool remote_invalidate; /**< A peer may invalidate it. */
    /* This is never read, as programs may leave garbage here. New fields go after it. */
    uint16_t : 16;
    struct spw_mlx5_object *pd; /**< Its PD, or NULL for the port's own. */
};

/**
 * Makes an indirect key, which is of no use until spw_mkey_configure() gives it a layout.
 * @param port The port's number.
 * @param key Receives the key.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -ENOTSUP The card has no indirect keys, or no signatures.
 * @retval -EINVAL An option is wrong, or the PD is another port's.
 * @not_workers
 */
int spw_mkey_create(unsigned port, struct spw_mkey **key, const struct spw_mkey_config *config);

/**
 * Destroys a key.
 * @param key The key. NULL does nothing.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EBUSY Another key's layout uses it, or an operation on it has not been polled.
 * @not_workers
 */
int spw_mkey_destroy(struct spw_mkey *key);

/** What is known of a key. */
struct spw_mkey_info {
    size_t size;             /**< The size of this struct, which the caller sets. */
    uint32_t lkey, rkey, pd; /**< The numbers of the key and its PD, for the app's own queues. */
    uint32_t entries;        /**< How many entries it really has room for. */
    /** Its length as copies count it, in wire bytes. It is 0 until the key is configured. */
    uint64_t len;
};

/**
 * Describes a key.
 * @param key The key.
 * @param info Receives the description.
 * @return 0, or -EINVAL if the size of `info` is not set.
 * @threads Any thread that may use the key.
 */
int spw_mkey_info(const struct spw_mkey *key, struct spw_mkey_info *info);

/** The field that follows each block. It has 4 bytes for the 32-bit CRCs, and 8 for the rest. */
enum spw_signature_type {
    SPW_SIGNATURE_NONE, /**< There is no field. */
    /** An unreflected CRC-32. It is not zlib's, and with `seed_ones` it is bzip2's. */
    SPW_SIGNATURE_CRC32,
    SPW_SIGNATURE_CRC32C,     /**< The Castagnoli CRC-32. */
    SPW_SIGNATURE_CRC64_XP10, /**< The 64-bit CRC of the XP10 format. */
    /** T10-DIF: a 16-bit CRC as the guard, a 16-bit application tag and a 32-bit reference tag. */
    SPW_SIGNATURE_T10DIF_CRC,
    SPW_SIGNATURE_T10DIF_CHECKSUM, /**< The same, with an Internet checksum as the guard. */
};

/** Which incoming T10-DIF fields go unchecked. */
enum spw_t10dif_escape {
    SPW_T10DIF_ESCAPE_NONE,     /**< All are checked. */
    SPW_T10DIF_ESCAPE_APP_TAG,  /**< Those whose application tag is all ones. */
    SPW_T10DIF_ESCAPE_BOTH_TAGS /**< Those in which both tags are all ones. */
};

/** The blocks and fields on one side of a key. The last four options are for T10-DIF. */
struct spw_signature_domain {
    enum spw_signature_type type;  /**< The kind of field. */
    uint32_t block_size;           /**< It is 512 (the default), 520, 4048, 4096 or 4160 bytes. */
    bool seed_ones;                /**< The CRC or the guard starts as all ones, and not as 0. */
    bool remap;                    /**< The reference tag goes up by one with each block. */
    uint16_t app_tag;              /**< The application tag. */
    uint32_t ref_tag;              /**< The first block's reference tag. */
    enum spw_t10dif_escape escape; /**< Which fields go unchecked. */
};

/**
 * Masks that pick bytes of a field. Each bit stands for one byte, and the highest bit for the
 * first. A mask that is not 0 must pick at least one byte that the field has.
 */
enum {
    SPW_SIGNATURE_MASK_GUARD = 0xc0,   /**< T10-DIF's guard. */
    SPW_SIGNATURE_MASK_APP_TAG = 0x30, /**< T10-DIF's application tag. */
    SPW_SIGNATURE_MASK_REF_TAG = 0x0f, /**< T10-DIF's reference tag. */
    SPW_SIGNATURE_MASK_CRC32 = 0xf0,   /**< The whole of a 32-bit CRC. */
    SPW_SIGNATURE_MASK_CRC64 = 0xff,   /**< The whole of a 64-bit CRC. */
};

/**
 * The signatures of a key. Fields that come in are checked and stripped, and fields that go out are
 * added.
 */
struct spw_signature {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** How the bytes lie in the memory behind the key, and how a copy carries them. */
    struct spw_signature_domain memory, wire;
    bool has_check_mask, has_copy_mask; /**< Whether each mask is given, in place of its default. */
    uint8_t check_mask;                 /**< The bytes to check. The default is the whole field. */
    /** The bytes to pass on unchanged. The default is the parts that both sides set up alike. */
    uint8_t copy_mask;
    /* This is never read, as programs may leave garbage here. New fields go after it. */
    uint32_t : 32;
};

/** One piece of an indirect key's layout. */
struct spw_mkey_entry {
    struct spw_mkey *key; /**< The key that holds the piece. */
    uint64_t offset;      /**< Where the piece starts in that key. */
    uint32_t len;         /**< Its length in bytes. */
    uint32_t skip;        /**< In an interleaved layout, the bytes to skip before the next round. */
};

/**
 * The parts of a key that a new layout leaves as they are. The layout's fields for those parts are
 * not read.
 */
enum spw_mkey_keep {
    SPW_MKEY_KEEP_ENTRIES = 1,   /**< Keeps `entries`, `count` and `repeat`. */
    SPW_MKEY_KEEP_ACCESS = 2,    /**< Keeps `access`. */
    SPW_MKEY_KEEP_SIGNATURE = 4, /**< Keeps `signature`. */
    SPW_MKEY_KEEP_TAG = 8,       /**< Keeps `tag`, the only part that an unconfigured key has. */
};

/** What an indirect key stands for. */
struct spw_mkey_layout {
    size_t size;                          /**< The size of this struct, which the caller sets. */
    const struct spw_mkey_entry *entries; /**< The pieces, in order. */
    uint32_t count;                       /**< How many there are. */
    /** With 0 the pieces form a list. Otherwise they are interleaved, for this many rounds. */
    uint32_t repeat;
    unsigned access;                       /**< Bits of enum spw_mkey_access. */
    const struct spw_signature *signature; /**< The signatures, or NULL for none. */
    /** The low byte of `lkey` and `rkey`. A new tag makes the old numbers useless. */
    uint32_t tag;
    unsigned keep; /**< Bits of enum spw_mkey_keep. */
};

/** The options of spw_copyq_create(). */
struct spw_copyq_config {
    size_t size; /**< The size of this struct, which the caller sets. */
    /** How many operations may wait to be polled. The default is 256, and the most is 4096. */
    uint32_t depth;
    /* This is never read, as programs may leave garbage here. New fields go after it. */
    uint32_t : 32;
    struct spw_mlx5_object *pd; /**< Its PD, or NULL for the port's own. */
};

/**
 * Makes a copy queue.
 * @param port The port's number.
 * @param queue Receives the queue.
 * @param config The options, or NULL for the defaults.
 * @return 0, or a negative errno, which may be a shared error of mlx5.h.
 * @retval -EINVAL The depth is too large, or the PD is another port's.
 * @retval -ENOTSUP The card cannot copy. Some cards can only if spw_mlx5_open() opened the port.
 * @not_workers
 */
int spw_copyq_create(unsigned port, struct spw_copyq **queue,
                     const struct spw_copyq_config *config);

/**
 * Destroys a copy queue, and abandons its operations, which may be partly done.
 * @param queue The queue. NULL does nothing.
 * @return 0, or a shared error of mlx5.h.
 * @not_workers
 */
int spw_copyq_destroy(struct spw_copyq *queue);

/**
 * Posts an operation that gives an indirect key a new layout. A copy on the same queue may follow
 * at once.
 * @param key The indirect key.
 * @param queue The queue that does the work.
 * @param layout The layout.
 * @param cookie A value of the app's choice, which comes back in the result.
 * @return 0, or a negative errno.
 * @retval -EAGAIN The queue is full or recovering, or a key has an operation under way. Poll, and
 *     try again.
 * @retval -EINVAL The layout is wrong, or the key is not an indirect key of the queue's port and
 *     PD.
 * @retval -EBUSY The key is in another key's layout.
 * @retval -ENOTSUP The card lacks that signature, or atomic access to indirect keys.
 * @retval -ENODEV The card has failed.
 * @threads One thread at a time for each queue and indirect key.
 */
int spw_mkey_configure(struct spw_mkey *key, struct spw_copyq *queue,
                       const struct spw_mkey_layout *layout, uint64_t cookie);

/**
 * Posts an operation that makes an indirect key useless until it is configured again.
 * @param key The indirect key.
 * @param queue The queue that does the work.
 * @param cookie A value of the app's choice, which comes back in the result.
 * @return 0, or -EAGAIN, -EINVAL, -EBUSY or -ENODEV as for spw_mkey_configure().
 * @threads One thread at a time for each queue and indirect key.
 */
int spw_mkey_invalidate(struct spw_mkey *key, struct spw_copyq *queue, uint64_t cookie);

/**
 * One copy. Through a key with a signature, it must start at offset 0 and cover whole blocks with
 * their fields.
 */
struct spw_copy {
    struct spw_mkey *to, *from;      /**< The keys to write to and to read from. */
    uint64_t to_offset, from_offset; /**< Where to start in each key. */
    uint32_t len;                    /**< The length in wire bytes, at most 1 GiB. */
    uint64_t cookie; /**< A value of the app's choice, which comes back in the result. */
};

/**
 * Posts copies. It stops early if the queue is full or recovering, or if another queue is changing
 * a key. A key with a signature also takes only one copy at a time. An invalid copy is taken like
 * any other, and its result gives the error. The card may run several copies at once, so wait for
 * the result of one before you post another that reads what it writes.
 * @param queue The queue.
 * @param copies The copies.
 * @param n How many there are.
 * @return How many it took, from the start of the array.
 * @threads One thread at a time for each queue and indirect key.
 */
unsigned spw_copyq_burst(struct spw_copyq *queue, const struct spw_copy *copies, unsigned n);

/** How an operation ended. */
struct spw_copy_result {
    uint64_t cookie; /**< The operation's cookie. */
    /**
     * It is 0 for success, and -EINVAL for a wrong copy. -EBADMSG means that all was copied, but a
     * signature was wrong. -EIO means that the card refused, and what was posted after it then ends
     * in -ECANCELED. -ENODEV means that the card has failed, and may still write to the keys'
     * memory.
     */
    int status;
    const char *error; /**< The cause of a failure and its remedy, or NULL. */
};

/**
 * Collects the results of finished operations. Each operation has one, and they come in order.
 * @param queue The queue.
 * @param results Receives the results.
 * @param n The room in `results`.
 * @return How many it gave.
 * @threads One thread at a time for each queue.
 */
unsigned spw_copyq_poll(struct spw_copyq *queue, struct spw_copy_result *results, unsigned n);

/** Which part of a field was wrong. */
enum spw_signature_fault {
    SPW_SIGNATURE_FAULT_NONE,    /**< Nothing was wrong. */
    SPW_SIGNATURE_FAULT_GUARD,   /**< The guard or the CRC. */
    SPW_SIGNATURE_FAULT_REF_TAG, /**< The reference tag. */
    SPW_SIGNATURE_FAULT_APP_TAG, /**< The application tag. */
    /** The card named none of these, so its values are given whole. */
    SPW_SIGNATURE_FAULT_UNKNOWN,
};

/** A field that was found to be wrong. */
struct spw_signature_error {
    size_t size;                    /**< The size of this struct, which the caller sets. */
    enum spw_signature_fault fault; /**< Which part of it was wrong. */
    uint64_t actual;                /**< What the field held. */
    uint64_t expected;              /**< What the card worked out. */
    uint64_t offset;                /**< The offset of the field's last byte. */
};

/**
 * Tells whether a polled copy has found a wrong field since the last call. Configuring or
 * invalidating the key also forgets such a field.
 * @param key The key.
 * @param error Receives the first wrong field of the latest copy that had one.
 * @return 0 if there was none, or a negative errno.
 * @retval -EBADMSG A field was wrong.
 * @retval -EINVAL The key was not made with `signatures`.
 * @threads The thread that uses the key.
 */
int spw_mkey_check(struct spw_mkey *key, struct spw_signature_error *error);

SPW_END_DECLS
#endif
