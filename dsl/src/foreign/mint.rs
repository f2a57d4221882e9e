//! The vectors, points, quaternions and matrices of the `mint` crate, as elements. As on the host, they have
//! fields but no arithmetic.

use mint::*;
use pitchstone_macros::foreign_element;

macro_rules! elements {
    ($($Name:ident { $($field:ident)* }: $Field:ty;)*) => {$(
        foreign_element! {
            #[repr(C)]
            pub struct $Name<T> { $(pub $field: $Field),* }
        }
    )*};
}

elements! {
    Vector2 { x y }: T;
    Vector3 { x y z }: T;
    Vector4 { x y z w }: T;
    Point2 { x y }: T;
    Point3 { x y z }: T;
    RowMatrix2 { x y }: Vector2<T>;
    RowMatrix2x3 { x y }: Vector3<T>;
    RowMatrix2x4 { x y }: Vector4<T>;
    RowMatrix3x2 { x y z }: Vector2<T>;
    RowMatrix3 { x y z }: Vector3<T>;
    RowMatrix3x4 { x y z }: Vector4<T>;
    RowMatrix4x2 { x y z w }: Vector2<T>;
    RowMatrix4x3 { x y z w }: Vector3<T>;
    RowMatrix4 { x y z w }: Vector4<T>;
    ColumnMatrix2 { x y }: Vector2<T>;
    ColumnMatrix2x3 { x y z }: Vector2<T>;
    ColumnMatrix2x4 { x y z w }: Vector2<T>;
    ColumnMatrix3x2 { x y }: Vector3<T>;
    ColumnMatrix3 { x y z }: Vector3<T>;
    ColumnMatrix3x4 { x y z w }: Vector3<T>;
    ColumnMatrix4x2 { x y }: Vector4<T>;
    ColumnMatrix4x3 { x y z }: Vector4<T>;
    ColumnMatrix4 { x y z w }: Vector4<T>;
}

foreign_element! {
    #[repr(C)]
    pub struct Quaternion<T> { pub v: Vector3<T>, pub s: T }
}
